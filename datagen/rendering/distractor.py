"""The `Distractor` protocol, and the data that a distractor takes and returns."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..core import seeds
from ..core.errors import require

if TYPE_CHECKING:
    from .sky import Sky


@dataclasses.dataclass(frozen=True)
class Camera:
    """Which camera a view renders from, and what it stores.

    Attributes:
        id: the camera's index in the simulator.
        height: a frame's height, in pixels.
        width: a frame's width, in pixels.
        masks: whether the view gives `segmentation` beside `pixels`.
        depth: whether the view gives `depth` beside `pixels`.
    """

    id: int
    height: int
    width: int
    masks: bool = False
    depth: bool = False


class Overrides(NamedTuple):
    """How one frame is to differ from the simulator's own. A field that is None changes nothing.

    `background` works in any suite with physics. The others need a MuJoCo scene.

    Attributes:
        camera_pose: the camera's position [3] and its row-major rotation [9], as in `cam_xpos` and `cam_xmat`.
        colors: [materials, 4] RGBA from 0 to 1, in place of `mat_rgba`.
        sky: a square [S, S, 3] uint8 picture for every side of the skybox.
        background: an [H, W, 3] uint8 picture that replaces every pixel that shows no object.
        textures: by a texture's id in the model, uint8 texels of that texture's shape to show in its place. Loading
            textures takes milliseconds, so return the same mapping object for as long as they stay the same.
        geom_colors: [geoms, 4] RGBA in place of `geom_rgba`, which colours the geoms that have no material.
    """

    camera_pose: tuple[Sequence[float], Sequence[float]] | None = None
    colors: np.ndarray | None = None
    sky: 'Sky | np.ndarray | None' = None
    background: np.ndarray | None = None
    textures: Mapping[int, np.ndarray] | None = None
    geom_colors: np.ndarray | None = None


class Distractor(Protocol):
    """Changes how episodes look, and never what happens in them.

    A distractor only describes its changes. The view applies them for one frame and then undoes them. Name your own as
    `distractor='module:factory'`, where `factory()` returns a new distractor; its class will do.
    """

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        """Samples a look for a new episode, whatever episodes came before.

        Args:
            physics: the simulator in the episode's first state. Read it, but never change it.
            camera: the view's camera and frame size.
            rng: this distractor's own generator for the episode. Take every random number from it.
        """
        ...

    def advance(self, simulator_steps: int) -> None:
        """Moves on by one agent step, which lasted `simulator_steps`. It is called only with `dynamic=True`."""
        ...

    def overrides(self) -> Overrides:
        """Returns the changes for the current frame. Until the next `advance`, it must return the same ones."""
        ...


def reset_all(distractors: Mapping[str, Distractor], physics: Any, camera: Camera, seed: int) -> None:
    """Resets each distractor with the generator that its name and the episode's `seed` give."""
    for name, distractor in distractors.items():
        distractor.reset(physics, camera, seeds.distractor_generator(name, seed))


def combined_overrides(distractors: Mapping[str, Distractor]) -> Overrides:
    """Returns the overrides of all the distractors as one. Where two set the same field, the later one wins."""
    fields: list[Any] = [None] * len(Overrides._fields)
    for distractor in distractors.values():
        for index, value in enumerate(distractor.overrides()):
            if value is not None:
                fields[index] = value
    return Overrides(*fields)


def texels(model: Any, texture: int) -> np.ndarray:
    """Returns one texture of a MuJoCo model as an [H, W, channels] uint8 view of the model's own memory."""
    shape = int(model.tex_height[texture]), int(model.tex_width[texture]), int(model.tex_nchannel[texture])
    return model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)


@contextlib.contextmanager
def replaced_textures(physics: Any, textures: Mapping[int, np.ndarray]) -> Iterator[None]:
    """Writes `Overrides.textures` into the model, and restores the model's own when the block ends."""
    originals = []
    try:
        for texture, image in textures.items():
            count = getattr(getattr(physics, 'model', None), 'ntex', 0)
            require(texture in range(count), f'A distractor set the texture {texture!r}, and the scene has {count}.')
            own = texels(physics.model, texture)
            require(
                isinstance(image, np.ndarray) and (image.dtype, image.shape) == (own.dtype, own.shape),
                f"A distractor's texture {texture} must be a uint8 array of shape {own.shape}.",
            )
            originals.append((own, own.copy()))
            own[:] = image
        yield
    finally:
        for own, original in originals:
            own[:] = original
