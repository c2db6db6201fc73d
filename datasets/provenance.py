"""The software and hardware that made a dataset."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import pathlib
import platform
import re

from ..datagen import version
from ..datagen.config import EnvConfig
from ..datagen.raycast.version import VERSION

_SIMULATORS = {'dmc': ('dm-control', 'mujoco'), 'procgen': ('procgen-mirror',)}
_LIBRARIES = (
    'pixelroll',
    'numpy',
    'numba',
    'ai-edge-litert',
    'opencv-python-headless',
    'pillow',
    'zstandard',
    'deflate',
)


@dataclasses.dataclass(frozen=True)
class BackgroundSet:
    source: str  # procedural (the built-in clips), davis, videos or photographs
    clips: int
    digest: str


@dataclasses.dataclass(frozen=True)
class Provenance:
    """All but `libraries` and `cpu` define the episodes. Those two, which are the first run's, affect last bits."""

    rollout_version: int
    simulators: dict[str, str]
    raycaster_version: int | None
    backgrounds: BackgroundSet | None
    libraries: dict[str, str]
    cpu: str

    @classmethod
    def here(cls, env: EnvConfig) -> 'Provenance':
        backgrounds = None
        if env.distractor != 'none':
            from ..datagen.backgrounds.library import open_backgrounds

            held_out = open_backgrounds(env.for_split('test')).clips if env.background_dir and env.split else ()
            backgrounds = BackgroundSet(**open_backgrounds(env).describe(held_out))
        raycast = env.task.suite == 'dmc' and env.renderer == 'raycast'
        libraries = _versions(_LIBRARIES)
        if env.renderer == 'gl' and env.obs_type == 'pixels':
            from ..datagen import gl

            libraries['opengl'] = gl.driver()
        return cls(version.VERSION, simulators(env), VERSION if raycast else None, backgrounds, libraries, _cpu())


def simulators(env: EnvConfig) -> dict[str, str]:
    return _versions(_SIMULATORS[env.task.suite])


@functools.cache
def machine() -> str:
    """Equal on two machines that must give the same bytes: a digest of the CPU type and the library versions."""
    return hashlib.sha256(repr((_cpu(), _versions(_LIBRARIES[1:]))).encode()).hexdigest()[:12]


def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: next((each.version for each in importlib.metadata.distributions(name=name)), '') for name in packages}


def _cpu() -> str:
    info = pathlib.Path('/proc/cpuinfo')
    text = info.read_text() if info.exists() else ''
    # Virtual machines give many generations one name, so the family and model numbers go in too.
    found = (re.search(rf'^{key}\s*: (.*)$', text, re.MULTILINE) for key in ('model name', 'cpu family', 'model'))
    return ' '.join([platform.machine(), *(match[1] for match in found if match)])
