"""Generates the built-in clips: a camera pans across a textured, cluttered scene while objects move in front of it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...core.opencv import cv2

CLIPS = 60  # As many as DAVIS has for training.
_HELD_OUT_CLIPS = 30  # And for validation.
_FIRST_HELD_OUT = 2**32  # The test split's first seed, beyond any that distillation samples.
VERSION = 1  # Increase it whenever the pictures change: their digest covers this number, not their pixels.
_FRAMES = 48
_SCENE_SIDE = 1.5  # In frame sides.
_SMALL_SIDE = 200  # Up to this side a scene takes 0.3 MB, so every built-in one is kept.


class _Sprite(NamedTuple):
    picture: np.ndarray
    mask: np.ndarray
    path: list[tuple[float, float]]  # The start and the speed in x and in y, as fractions of the free space.


class _Scene(NamedTuple):
    picture: np.ndarray
    sprites: list[_Sprite]
    pan: list[float]  # The speed in x and in y.


class ProceduralClip:
    """A `Clip` that is generated from the seed `index`."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __len__(self) -> int:
        return _FRAMES

    def frame(self, index: int, side: int) -> np.ndarray:
        """Returns the frame at `index` as [side, side, 3] uint8 RGB."""
        scene = (_small_scene if side <= _SMALL_SIDE else _large_scene)(self._index, side)
        x, y = (_bounce(0.5 + speed * (index - _FRAMES / 2), len(scene.picture) - side) for speed in scene.pan)
        frame = scene.picture[y : y + side, x : x + side].copy()
        for sprite in scene.sprites:
            extent = len(sprite.mask)
            x, y = (_bounce(start + speed * index, side - extent) for start, speed in sprite.path)
            cv2.copyTo(sprite.picture, sprite.mask, frame[y : y + extent, x : x + extent])
        return frame

    def fingerprint(self) -> bytes:
        """Returns the generator's version and the seed, which together decide the frames."""
        return f'procedural {VERSION} {self._index}'.encode()

    def check(self) -> None:
        """Does nothing: there is no file that could be unreadable."""
        pass


def clips(held_out: bool, count: int | None = None) -> list[ProceduralClip]:
    """Returns the first `count` built-in clips, or as many as DAVIS has. `held_out` gives the test split's."""
    first, usual_count = (_FIRST_HELD_OUT, _HELD_OUT_CLIPS) if held_out else (0, CLIPS)
    return [ProceduralClip(first + index) for index in range(usual_count if count is None else count)]


def _bounce(position: float, room: int) -> int:
    """Maps a steadily growing position to an offset that moves back and forth between 0 and `room`."""
    return int((1 - abs(position % 2 - 1)) * room)


def _scene(index: int, side: int) -> _Scene:
    """Generates a clip's backdrop and sprites. No random number depends on `side`, so all sizes show the same scene."""
    rng = np.random.default_rng([VERSION, index])
    palette = _palette(rng)
    extent = round(side * _SCENE_SIDE)
    above = _texture(rng, palette[:3], extent)
    below = _texture(rng, palette[3:], extent)
    horizon = rng.uniform(0.35, 0.65) + 0.2 * _noise(rng, extent, coarsest=3, octaves=3)
    picture = np.where((np.linspace(0, 1, extent)[:, None] < horizon)[..., None], above, below)
    for _ in range(rng.integers(40, 140)):
        color = np.clip(palette[rng.integers(len(palette))] + rng.normal(0, 35, 3), 0, 255).tolist()
        _draw_shape(picture, rng, rng.random(2), size=0.012 * math.exp(rng.uniform(0, 2.2)), color=color)
    grain = 1 + 0.35 * _noise(rng, extent, coarsest=8, octaves=4)
    picture = np.clip(picture * grain[..., None], 0, 255).astype(np.uint8)
    sprites = [_sprite(rng, side) for _ in range(rng.integers(4, 9))]
    return _Scene(picture, sprites, pan=rng.normal(0, 0.01, 2).tolist())


_small_scene = functools.lru_cache(maxsize=CLIPS + _HELD_OUT_CLIPS)(_scene)
_large_scene = functools.lru_cache(maxsize=8)(_scene)


def _sprite(rng: np.random.Generator, side: int) -> _Sprite:
    """Generates a textured blob and its path."""
    extent = round(side * rng.uniform(0.1, 0.26))
    mask = np.zeros((extent, extent), np.uint8)
    for _ in range(3):
        _draw_shape(mask, rng, rng.uniform(0.4, 0.6, 2), size=0.35, color=[255])
    picture = _texture(rng, _palette(rng)[:3], extent)
    starts = rng.uniform(0.2, 0.8, 2).tolist()
    speeds = rng.normal(0, 0.012, 2).tolist()
    return _Sprite(picture, mask // 128, list(zip(starts, speeds, strict=True)))


def _palette(rng: np.random.Generator) -> np.ndarray:
    """Returns [6, 3] RGB colours: two families of three related hues, as muted as those of a typical photograph."""
    hue = np.repeat(rng.uniform(0, 180, 2), 3) + rng.normal(0, 12, 6)
    hsv = np.stack([hue % 180, rng.uniform(20, 190, 6), rng.uniform(45, 250, 6)], axis=1)
    return cv2.cvtColor(hsv.astype(np.uint8)[None], cv2.COLOR_HSV2RGB)[0].astype(np.float32)


def _noise(rng: np.random.Generator, extent: int, coarsest: int, octaves: int) -> np.ndarray:
    """Returns [extent, extent] fractal noise, mostly within [-1, 1], whose first octave has `coarsest` cells a side."""
    total = np.zeros((1, 1), np.float32)
    for octave in range(octaves):
        cells = coarsest * 2**octave
        total = cv2.resize(total, (cells, cells), interpolation=cv2.INTER_CUBIC)
        total += 0.4 * 0.7**octave * rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(total, (extent, extent), interpolation=cv2.INTER_CUBIC)


def _texture(rng: np.random.Generator, colors: np.ndarray, extent: int) -> np.ndarray:
    """Returns an [extent, extent, 3] uint8 texture: clouds of three colours, half the time with wavy stripes."""
    field = _noise(rng, extent, coarsest=int(rng.integers(3, 8)), octaves=5)
    if rng.random() < 0.5:
        axis = np.linspace(0, 1, extent, dtype=np.float32)
        across, down = rng.normal(0, 70, 2).astype(np.float32)
        field = 0.7 * field + 0.4 * np.sin(across * axis + down * axis[:, None] + 3 * field)
    ramp = np.stack([np.interp(np.arange(256), (40, 128, 216), channel) for channel in colors.T], axis=1)
    return ramp.astype(np.uint8).take(np.clip(128 + 110 * field, 0, 255).astype(np.uint8), axis=0)


def _draw_shape(canvas: np.ndarray, rng: np.random.Generator, at: np.ndarray, size: float, color: list[float]) -> None:
    """Paints a random triangle, box, bar or ellipse. Its centre `at` and its `size` are fractions of the canvas."""
    corners = rng.choice([3, 4, 4, 20])
    angles = (np.arange(corners) + 0.5) * math.tau / corners
    outline = (np.cos(angles) + 1j * rng.uniform(0.12, 1) * np.sin(angles)) * np.exp(1j * rng.uniform(0, math.tau))
    points = (at + size * np.stack([outline.real, outline.imag], axis=1)) * len(canvas)
    cv2.fillConvexPoly(canvas, np.round(points * 16).astype(np.int32), color, cv2.LINE_AA, shift=4)
