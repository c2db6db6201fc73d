"""Draws the image a tile at a time, in the layers that MuJoCo's passes would leave in the frame buffer."""

import numpy as np

from .backdrop import haze_opacity, sky_colour, sky_depth
from .culling import gather
from .lanes import (
    PIXELS,
    SAMPLES,
    Floats,
    Mask,
    Vec,
    absolute,
    bits,
    clamp,
    first_sample,
    inlined,
    kernel,
    load,
    load_samples,
    per_pixel,
    per_sample,
    store_tile,
    sum_samples,
    unit,
    vec,
    where,
)
from .records import BOX, NONE, PLANE, TILE, Record
from .shading import Pass, shade_plane, shade_solid
from .shapes import height_above, hit

_CENTRE_X = (np.arange(PIXELS) % TILE + 0.5).astype(np.float32)
_CENTRE_Y = (np.arange(PIXELS) // TILE + 0.5).astype(np.float32)
# The standard pattern of four samples, from the pixel's centre.
_SAMPLE_X = np.repeat(np.array([-1, 3, -3, 1], np.float32) / 8, PIXELS)
_SAMPLE_Y = np.repeat(np.array([-3, -1, 1, 3], np.float32) / 8, PIXELS)
# From a tile's centre to its farthest sample, in pixels, with a little to spare.
_TILE_RADIUS = 2.55


@inlined
def _ray(view: Record, x: Floats, y: Floats) -> Vec:
    return vec(view.corner) + vec(view.right) * x + vec(view.up) * y


@inlined
def _centre_rays(view: Record, left: int, bottom: int) -> Vec:
    return _ray(view, load(_CENTRE_X, 0) + left, load(_CENTRE_Y, 0) + bottom)


@inlined
def _sample_rays(view: Record, centres: Vec, multisample: bool) -> Vec:
    if not multisample:
        return per_sample(centres)
    return centres + (vec(view.right) * load_samples(_SAMPLE_X, 0) + vec(view.up) * load_samples(_SAMPLE_Y, 0))


@kernel
def _list_shapes(stage: Record, view: Record, left: int, bottom: int, skip: int) -> int:
    """Fills stage.in_tile with the shapes that may show in a tile, and returns their number."""
    eye, axis = vec(view.eye), unit(_ray(view, left + TILE / 2, bottom + TILE / 2))
    kept = 0
    for slot in range(gather(stage, eye, axis, np.float32(0), stage.pixel_width * _TILE_RADIUS, stage.in_tile)):
        index = stage.in_tile[slot]
        shape = stage.shapes[index]
        # A plane has only the side that the camera itself sees, even in the mirror.
        if index != skip and (shape.kind != PLANE or (height_above(shape, eye) < 0) == shape.from_behind):
            stage.in_tile[kept] = index
            kept += 1
    return kept


@kernel
def _nearest(stage: Record, count: int, eye: Vec, rays: Vec, near: Floats, depth: Floats) -> tuple[Floats, Floats]:
    """Returns each sample's first shape, of the first `count` in the tile, and its depth; else NONE and `depth`."""
    owner = per_sample(NONE)
    for slot in range(count):
        index = stage.in_tile[slot]
        distance = hit(stage.shapes[index], eye, rays)
        closer = (distance >= near) & (distance <= depth)
        owner, depth = where(closer, index, owner), where(closer, distance, depth)
    return owner, depth


@inlined
def _shade(
    stage: Record, index: int, view: Record, centres: Vec, rays: Vec, depth: Floats, covered: Mask, how: Pass
) -> Vec:
    if stage.shapes[index].kind == PLANE:
        return shade_plane(stage, index, view, centres, sum_samples(where(covered, 1.0, 0.0)) > 0.0, how)
    return shade_solid(stage, index, view, centres, rays, depth, covered, how)


@kernel
def _blend(
    stage: Record, slots: range, view: Record, centres: Vec, rays: Vec, near: Floats, depth: Floats, tint: float
) -> tuple[Vec, Floats]:
    """Returns the colour that translucent shapes add to each sample, and the share of the rest that they let through.

    MuJoCo draws them twice, from near to far and then back, so each is both the `inner` and the `outer` coat.
    """
    inner = outer = per_sample(vec(0.0, 0.0, 0.0))
    clear = per_sample(1.0)
    for slot in slots:
        index = stage.in_tile[slot]
        distance = hit(stage.shapes[index], vec(view.eye), rays)
        covered = (distance >= near) & (distance <= depth)
        if bits(covered):
            alpha = where(covered, stage.shapes[index].alpha, 0.0)
            colour = _shade(stage, index, view, centres, rays, distance, covered, Pass(stage.light_count, tint))
            coat = where(covered, colour * alpha, 0.0)
            inner, outer, clear = inner * (1.0 - alpha) + coat, outer + coat * clear, clear * (1.0 - alpha)
    return outer + inner * clear, clear * clear


@kernel
def _trace(
    stage: Record,
    settings: Record,
    view: Record,
    count: int,
    centres: Vec,
    near: Floats,
    far: Floats,
    weight: Floats,
    how: Pass,
    hazy: bool,
) -> tuple[Vec, Floats, Floats, Floats]:
    """Draws the tile's shapes from one view, with each sample counting for `weight` of its pixel.

    Returns the pixels' colour and, for each sample, its opaque shape, that shape's depth and the weight left to it.
    """
    rays = _sample_rays(view, centres, settings.multisample)
    opaque = count
    while opaque and stage.in_tile[opaque - 1] >= stage.opaque_count:
        opaque -= 1
    owner, depth = _nearest(stage, opaque, vec(view.eye), rays, near, far)

    colour = per_pixel(vec(0.0, 0.0, 0.0))
    if opaque < count:
        coats, clear = _blend(stage, range(opaque, count), view, centres, rays, near, depth, how.tint)
        colour, weight = sum_samples(coats * weight), weight * clear
    if hazy:
        haze = haze_opacity(stage, settings.haze_width, centres, rays, depth) * weight
        colour, weight = colour + vec(settings.haze_rgb) * 255.0 * sum_samples(haze), weight - haze
    for slot in range(opaque):
        index = stage.in_tile[slot]
        covered = (owner == index) & (weight > 0.0)
        if bits(covered):
            share = sum_samples(where(covered, weight, 0.0))
            colour += where(share > 0.0, _shade(stage, index, view, centres, rays, depth, covered, how) * share, 0.0)
    return colour, owner, depth, weight


@inlined
def _on_mirror(stage: Record, settings: Record, centres: Vec, owner: Floats, depth: Floats) -> Mask:
    mirror = stage.shapes[stage.mirror]
    if mirror.kind != BOX:
        return owner == stage.mirror
    # Only a box's top reflects.
    point = vec(stage.camera.eye) + _sample_rays(stage.camera, centres, settings.multisample) * depth
    return (owner == stage.mirror) & (absolute(height_above(mirror, point) - mirror.size[2]) < depth * 1e-5)


@inlined
def _far(stage: Record, settings: Record, centres: Vec) -> Floats:
    return per_sample(sky_depth(stage, centres)) if settings.has_sky else per_sample(stage.far)


@inlined
def _draw_shapes(stage: Record, settings: Record, left: int, bottom: int, centres: Vec) -> tuple[Vec, Floats]:
    """Returns the colour of everything but the sky, and the share of each pixel that is left to the sky."""
    count = _list_shapes(stage, stage.camera, left, bottom, np.int32(NONE))
    hazy = stage.horizon != NONE
    if count == 0 and not hazy:
        return per_pixel(vec(0.0, 0.0, 0.0)), per_pixel(1.0)
    near, far, weight = per_sample(stage.near), _far(stage, settings, centres), per_sample(1.0 / SAMPLES)
    how = Pass(stage.plain_light_count, np.float32(1))
    colour, owner, depth, weight = _trace(stage, settings, stage.camera, count, centres, near, far, weight, how, hazy)

    if stage.mirror != NONE and bits(owner == stage.mirror):
        view = stage.mirror_camera
        count = _list_shapes(stage, view, left, bottom, stage.mirror)
        if count:
            reflected = where(_on_mirror(stage, settings, centres, owner, depth), weight, 0.0)
            centres, far = _centre_rays(view, left, bottom), per_sample(stage.far)
            how = Pass(stage.light_count, stage.reflectance)
            colour += _trace(stage, settings, view, count, centres, depth, far, reflected, how, np.bool_(False))[0]
    return colour, sum_samples(where(owner == NONE, weight, 0.0))


@kernel
def draw_pixels(stage: Record, settings: Record, sky_address: int, sky: Record, pixels: np.ndarray) -> None:
    """Fills the bytes of a square of whole tiles, top row first. The image is at its bottom left."""
    side = settings.padded_size
    for bottom in range(0, side, TILE):
        for left in range(0, side, TILE):
            centres = _centre_rays(stage.camera, left, bottom)
            colour, open_air = _draw_shapes(stage, settings, left, bottom, centres)
            if settings.has_sky and bits(open_air > 0.0):
                colour += sky_colour(stage.camera, sky_address, sky, centres, open_air > 0.0) * open_air
            store_tile(pixels, 3 * ((side - 1 - bottom) * side + left), -3 * side, clamp(colour + 0.5, 0.0, 255.0))


@kernel
def draw_labels(stage: Record, side: int, labels: np.ndarray) -> None:
    """Labels the same square by the first shape, translucent or not, at each pixel's centre."""
    view = stage.camera
    for bottom in range(0, side, TILE):
        for left in range(0, side, TILE):
            count = _list_shapes(stage, view, left, bottom, np.int32(NONE))
            rays = per_sample(_centre_rays(view, left, bottom))
            owner, _ = _nearest(stage, count, vec(view.eye), rays, per_sample(stage.near), per_sample(stage.far))
            label = per_pixel(0.0)
            for slot in range(count):
                index = stage.in_tile[slot]
                label = where(first_sample(owner) == index, stage.shapes[index].label, label)
            store_tile(labels, (side - 1 - bottom) * side + left, -side, label)
