"""The colour modes of DMC-GB (Hansen and Wang 2021): each episode recolours the agent, the floor and the sky."""

from typing import Any, NamedTuple

import numpy as np

from ..core.errors import require
from ..core.opencv import cv2
from ..rendering.distractor import Camera, Overrides, texels
from . import named_parts
from .named_parts import find_id

PALETTES = 100


class Palette(NamedTuple):
    """The four colours that a mode changes, each as [3] RGB from 0 to 1."""

    agent: np.ndarray
    dark_check: np.ndarray
    light_check: np.ndarray
    sky: np.ndarray


# As in the Control Suite's common/materials.xml and common/skybox.xml. The sky fades from its colour to black.
ORIGINAL = Palette(*np.array([(0.7, 0.5, 0.3), (0.1, 0.2, 0.3), (0.2, 0.3, 0.4), (0.4, 0.6, 0.8)]))


def palettes(std: float) -> list[Palette]:
    """Returns a mode's fixed palettes: the original colours plus Gaussian noise of `std`, clipped to [0, 1]."""
    noise = np.random.default_rng(round(1000 * std)).normal(0, std, (PALETTES, *np.shape(ORIGINAL)))
    return [Palette(*colors) for colors in np.clip(np.array(ORIGINAL) + noise, 0, 1)]


class PaletteDistractor:
    """Picks one of a mode's palettes for each episode.

    Args:
        std: how far the palettes scatter around the original colours, in each channel.

    Attributes:
        palette: the episode's colours.
    """

    def __init__(self, std: float) -> None:
        self._palettes = palettes(std)

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        model = physics.model
        agent = find_id(model, 'material', named_parts.AGENT)
        floor = find_id(model, 'texture', named_parts.FLOOR)
        sky = find_id(model, 'texture', named_parts.SKY)
        require(
            agent is not None,
            f"DMC-GB's colour modes recolour the Control Suite's material {named_parts.AGENT!r}, which this model "
            "lacks; use `distractor='color=0.2'`, which recolours every material.",
        )
        self.palette = self._palettes[rng.integers(PALETTES)]
        colors = model.mat_rgba.copy()
        colors[agent, :3] = self.palette.agent
        textures = {}
        if floor is not None:
            textures[floor] = _recolored_floor(texels(model, floor), self.palette)
        if sky is not None:
            textures[sky] = _recolored_sky(texels(model, sky), self.palette)
        self._overrides = Overrides(colors=colors, textures=textures)

    def advance(self, simulator_steps: int) -> None:
        pass

    def overrides(self) -> Overrides:
        return self._overrides


def _recolored_floor(floor: np.ndarray, palette: Palette) -> np.ndarray:
    """Returns MuJoCo's checker texture in the palette's colours. The line around its edge keeps its own."""
    floor = floor.copy()
    inside = floor[1:-1, 1:-1, :3]
    is_dark = (inside == inside[:1, :1]).all(axis=-1, keepdims=True)
    inside[:] = 255 * np.where(is_dark, palette.dark_check, palette.light_check)
    return floor


def _recolored_sky(sky: np.ndarray, palette: Palette) -> np.ndarray:
    """Returns the sky's gradient with the palette's colour at its top. The stars stay white."""
    gain = np.ones(sky.shape[2])
    gain[:3] = palette.sky / ORIGINAL.sky
    levels = np.arange(256)[:, None]
    table = np.minimum((levels + 0.5) * gain, 255).astype(np.uint8)  # MuJoCo rounded each texel down.
    table[255] = 255
    return cv2.LUT(sky, table[None])
