"""Renders the image one 4x4 tile at a time, layering shapes, haze, reflection and sky as MuJoCo's passes do."""

import numpy as np

from .backdrop import haze_depth, haze_opacity, sky_colour, sky_depth
from .culling import shapes_in_cone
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
    store,
    store_tile,
    sum_samples,
    unit,
    vec,
    where,
)
from .mesh_hits import nearest_triangle
from .mesh_shading import shade_mesh
from .records import BOX, MESH, NONE, PLANE, TILE, Record
from .shading import Lighting, shade_plane, shade_solid
from .shapes import height_above, hit

_CENTRE_X = (np.arange(PIXELS) % TILE + 0.5).astype(np.float32)
_CENTRE_Y = (np.arange(PIXELS) // TILE + 0.5).astype(np.float32)
# The standard pattern of four samples, from the pixel's centre.
_SAMPLE_X = np.repeat(np.array([-1, 3, -3, 1], np.float32) / 8, PIXELS)
_SAMPLE_Y = np.repeat(np.array([-3, -1, 1, 3], np.float32) / 8, PIXELS)
# From a tile's centre to its farthest sample, in pixels, with a little to spare.
_TILE_RADIUS = 2.55
# How much deeper than one translucent layer of a mesh the next must be, in proportion.
_NEXT_LAYER = 1.00001
# OpenGL's sky and haze are polygons inside the round ones. This is their mean radius at MuJoCo's default quality.
_FACETED_RING = 0.996


@inlined
def _ray(view: Record, x: Floats, y: Floats) -> Vec:
    """Returns the ray through image point (x, y), measured in pixels from the bottom left."""
    return vec(view.corner) + vec(view.right) * x + vec(view.up) * y


@inlined
def _centre_rays(view: Record, left: int, bottom: int) -> Vec:
    """Returns the 16 rays through the pixel centres of the tile whose corner is at (left, bottom)."""
    return _ray(view, load(_CENTRE_X, 0) + left, load(_CENTRE_Y, 0) + bottom)


@inlined
def _sample_rays(view: Record, centres: Vec, multisample: bool) -> Vec:
    """Returns a tile's 64 sample rays. Without multisampling, a pixel's four samples are all at its centre."""
    if not multisample:
        return per_sample(centres)
    return centres + (vec(view.right) * load_samples(_SAMPLE_X, 0) + vec(view.up) * load_samples(_SAMPLE_Y, 0))


@kernel
def _list_shapes(world: Record, view: Record, left: int, bottom: int, skip: int) -> int:
    """Fills `world.in_tile` with the shapes that may show in a tile, except `skip`. Returns their number."""
    eye = vec(view.eye)
    axis = unit(_ray(view, left + TILE / 2, bottom + TILE / 2))
    kept = 0
    for slot in range(shapes_in_cone(world, eye, axis, np.float32(0), world.pixel_width * _TILE_RADIUS, world.in_tile)):
        index = world.in_tile[slot]
        shape = world.shapes[index]
        # Only the side of a plane that faces the real camera is rendered, even in the reflection.
        if index != skip and (shape.kind != PLANE or (height_above(shape, eye) < 0) == shape.from_behind):
            world.in_tile[kept] = index
            kept += 1
    return kept


@inlined
def _hit(world: Record, shape: Record, eye: Vec, rays: Vec, near: Floats, far: Floats, triangles: np.ndarray) -> Floats:
    """Returns the depth at which each ray enters any shape, or MISS.

    A mesh is searched only from `near` to `far`, and the samples that hit it get their triangle in `triangles`.
    """
    if shape.kind != MESH:
        return hit(shape, eye, rays)
    distance, found = nearest_triangle(world, shape, eye, rays, near, far)
    store(triangles, 0, where(found >= 0.0, found, load_samples(triangles, 0)))
    return distance


@kernel
def _nearest(world: Record, count: int, eye: Vec, rays: Vec, near: Floats, depth: Floats) -> tuple[Floats, Floats]:
    """Intersects the rays with the first `count` shapes of `world.in_tile`, between the depths `near` and `depth`.

    Returns each sample's nearest shape and its depth; or NONE and `depth` where nothing is hit. Where that shape is a
    mesh, `world.opaque_triangles` holds the triangle.
    """
    hit_shape = per_sample(NONE)
    for slot in range(count):
        index = world.in_tile[slot]
        distance = _hit(world, world.shapes[index], eye, rays, near, depth, world.opaque_triangles)
        closer = (distance >= near) & (distance <= depth)
        hit_shape, depth = where(closer, index, hit_shape), where(closer, distance, depth)
    return hit_shape, depth


@inlined
def _shade(
    world: Record, index: int, view: Record, centres: Vec, rays: Vec, depth: Floats, covered: Mask, lighting: Lighting
) -> Vec:
    """Returns the colour of the shape `index` at each pixel, from 0 to 255."""
    if world.shapes[index].kind == PLANE:
        return shade_plane(world, index, view, centres, sum_samples(where(covered, 1.0, 0.0)) > 0.0, lighting)
    if world.shapes[index].kind == MESH:
        triangles = world.opaque_triangles if index < world.opaque_count else world.translucent_triangles
        return shade_mesh(world, index, view, centres, where(covered, load_samples(triangles, 0), NONE), lighting)
    return shade_solid(world, index, view, centres, rays, depth, covered, lighting)


@kernel
def _blend(
    world: Record, slots: range, view: Record, centres: Vec, rays: Vec, near: Floats, depth: Floats, tint: float
) -> tuple[Vec, Floats]:
    """Alpha-blends translucent shapes. Returns the colour that they add to each sample, and the fraction they transmit.

    MuJoCo renders them twice, from near to far and then back, so each shape is in both the `inner` and the `outer`
    layer. A ray may enter a mesh several times, and each time counts as another shape.
    """
    inner = outer = per_sample(vec(0.0, 0.0, 0.0))
    transmitted = per_sample(1.0)
    for slot in slots:
        index = world.in_tile[slot]
        shape = world.shapes[index]
        start = near
        while True:
            distance = _hit(world, shape, vec(view.eye), rays, start, depth, world.translucent_triangles)
            covered = (distance >= start) & (distance <= depth)
            if not bits(covered):
                break
            alpha = where(covered, shape.alpha, 0.0)
            colour = _shade(world, index, view, centres, rays, distance, covered, Lighting(world.light_count, tint))
            layer = where(covered, colour * alpha, 0.0)
            inner = inner * (1.0 - alpha) + layer
            outer = outer + layer * transmitted
            transmitted = transmitted * (1.0 - alpha)
            if shape.kind != MESH or not bits(covered & (distance * _NEXT_LAYER > start)):
                break
            start = distance * _NEXT_LAYER
    return outer + inner * transmitted, transmitted * transmitted


@inlined
def _count_opaque(world: Record, count: int) -> int:
    """Returns how many of the first `count` shapes of `world.in_tile` are opaque. Those come first."""
    while count and world.in_tile[count - 1] >= world.opaque_count:
        count -= 1
    return count


@kernel
def _trace(
    world: Record,
    settings: Record,
    view: Record,
    count: int,
    centres: Vec,
    near: Floats,
    far: Floats,
    weight: Floats,
    lighting: Lighting,
    hazy: bool,
) -> tuple[Vec, Floats, Floats, Floats]:
    """Renders the `count` shapes of `world.in_tile` from one view, with each sample worth `weight` of its pixel.

    Returns:
        The pixels' colour; and for each sample its opaque shape, that shape's depth, and the weight that remains after
        translucent shapes and haze.
    """
    rays = _sample_rays(view, centres, settings.multisample)
    opaque = _count_opaque(world, count)
    hit_shape, depth = _nearest(world, opaque, vec(view.eye), rays, near, far)

    colour = per_pixel(vec(0.0, 0.0, 0.0))
    if opaque < count:
        translucent, transmitted = _blend(world, range(opaque, count), view, centres, rays, near, depth, lighting.tint)
        colour = sum_samples(translucent * weight)
        weight = weight * transmitted
    if hazy:
        haze = haze_opacity(world, settings.haze_width, centres, rays, depth) * weight
        colour = colour + vec(settings.haze_rgb) * 255.0 * sum_samples(haze)
        weight = weight - haze
    for slot in range(opaque):
        index = world.in_tile[slot]
        covered = (hit_shape == index) & (weight > 0.0)
        if bits(covered):
            coverage = sum_samples(where(covered, weight, 0.0))
            shaded = _shade(world, index, view, centres, rays, depth, covered, lighting)
            colour += where(coverage > 0.0, shaded * coverage, 0.0)
    return colour, hit_shape, depth, weight


@inlined
def _on_mirror(world: Record, settings: Record, centres: Vec, hit_shape: Floats, depth: Floats) -> Mask:
    """Returns which samples hit the reflecting surface."""
    mirror = world.shapes[world.mirror]
    if mirror.kind != BOX:
        return hit_shape == world.mirror
    # Only a box's top reflects.
    point = vec(world.camera.eye) + _sample_rays(world.camera, centres, settings.multisample) * depth
    return (hit_shape == world.mirror) & (absolute(height_above(mirror, point) - mirror.size[2]) < depth * 1e-5)


@inlined
def _far(world: Record, settings: Record, centres: Vec) -> Floats:
    """Returns the depth beyond which shapes are hidden: the sky's if there is one, or else the far clipping plane."""
    return per_sample(sky_depth(world, centres)) if settings.has_sky else per_sample(world.far)


@inlined
def _render_shapes(world: Record, settings: Record, left: int, bottom: int, centres: Vec) -> tuple[Vec, Floats]:
    """Returns a tile's colour without the sky, and the fraction of each pixel through which the sky shows."""
    count = _list_shapes(world, world.camera, left, bottom, np.int32(NONE))
    hazy = world.horizon != NONE
    if count == 0 and not hazy:
        return per_pixel(vec(0.0, 0.0, 0.0)), per_pixel(1.0)
    near = per_sample(world.near)
    far = _far(world, settings, centres)
    weight = per_sample(1.0 / SAMPLES)
    lighting = Lighting(world.plain_light_count, np.float32(1))
    colour, hit_shape, depth, weight = _trace(
        world, settings, world.camera, count, centres, near, far, weight, lighting, hazy
    )

    if world.mirror != NONE and bits(hit_shape == world.mirror):
        view = world.mirror_camera
        count = _list_shapes(world, view, left, bottom, world.mirror)
        if count:
            reflected = where(_on_mirror(world, settings, centres, hit_shape, depth), weight, 0.0)
            centres = _centre_rays(view, left, bottom)
            far = per_sample(world.far)
            lighting = Lighting(world.light_count, world.reflectance)
            colour += _trace(world, settings, view, count, centres, depth, far, reflected, lighting, np.bool_(False))[0]
    return colour, sum_samples(where(hit_shape == NONE, weight, 0.0))


@kernel
def render_pixels(world: Record, settings: Record, sky_address: int, sky: Record, pixels: np.ndarray) -> None:
    """Renders the frame into `pixels`, the flat bytes of a [padded_height, padded_width, 3] image, top row first.

    The image is padded to whole tiles, and the requested one is at its bottom left.
    """
    height, width = settings.padded_height, settings.padded_width
    for bottom in range(0, height, TILE):
        for left in range(0, width, TILE):
            centres = _centre_rays(world.camera, left, bottom)
            colour, sky_weight = _render_shapes(world, settings, left, bottom, centres)
            if settings.has_sky and bits(sky_weight > 0.0):
                colour += sky_colour(world.camera, sky_address, sky, centres, sky_weight > 0.0) * sky_weight
            store_tile(pixels, 3 * ((height - 1 - bottom) * width + left), -3 * width, clamp(colour + 0.5, 0.0, 255.0))


@kernel
def render_labels(world: Record, settings: Record, labels: np.ndarray) -> None:
    """Fills the flat, padded `labels` with each pixel's nearest shape, even a translucent one."""
    view = world.camera
    height, width = settings.padded_height, settings.padded_width
    for bottom in range(0, height, TILE):
        for left in range(0, width, TILE):
            count = _list_shapes(world, view, left, bottom, np.int32(NONE))
            rays = per_sample(_centre_rays(view, left, bottom))
            hit_shape, _ = _nearest(world, count, vec(view.eye), rays, per_sample(world.near), per_sample(world.far))
            label = per_pixel(0.0)
            for slot in range(count):
                index = world.in_tile[slot]
                label = where(first_sample(hit_shape) == index, world.shapes[index].label, label)
            store_tile(labels, (height - 1 - bottom) * width + left, -width, label)


@kernel
def render_depths(world: Record, settings: Record, depths: np.ndarray) -> None:
    """Fills `depths` with what OpenGL's depth buffer holds, in metres: tile after tile, from the bottom left.

    That is the depth of each pixel's first sample. Translucent shapes leave none, but the sky and the haze do.
    """
    view = world.camera
    at = 0
    for bottom in range(0, settings.padded_height, TILE):
        for left in range(0, settings.padded_width, TILE):
            count = _count_opaque(world, _list_shapes(world, view, left, bottom, np.int32(NONE)))
            ray = first_sample(_sample_rays(view, _centre_rays(view, left, bottom), settings.multisample))
            far = per_pixel(world.far)
            if settings.has_sky:
                far = sky_depth(world, ray)
                if world.horizon != NONE:
                    far = haze_depth(world, settings.haze_width, ray, far)
                far *= _FACETED_RING
            _, depth = _nearest(world, count, vec(view.eye), per_sample(ray), per_sample(world.near), per_sample(far))
            store(depths, at, first_sample(depth))
            at += PIXELS
