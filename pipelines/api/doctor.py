"""`pipelines.doctor`: finds out what works on this machine, and how fast."""

import ctypes.util
import dataclasses
import functools
import platform
import time
from collections.abc import Callable

import numpy as np

from ...datagen.core import install, version
from ...datagen.core.errors import PixelrollError
from ...datagen.envs import registry
from ..runtime.execution import usable_cores
from .function import public
from .options import Options

_PACKAGES = (
    'numpy', 'gymnasium', 'mujoco', 'dm-control', 'procgen-mirror', 'numba', 'ai-edge-litert', 'apache-beam',
    'tensorflow', 'tensorflow-datasets',
)  # fmt: skip
_LIGHT_PACKAGES = ('numpy', 'gymnasium')
_STORAGE_EXTRAS = {'s3': 's3fs', 'gcs': 'gcsfs', 'hub': 'huggingface-hub'}
_EXTRAS = {'agents': 'tf-agents', 'onnx': 'onnxruntime', 'dask': 'distributed', **_STORAGE_EXTRAS}
_LIGHT_EXTRAS = {'control': 'dm-control', **_STORAGE_EXTRAS}
_SYSTEM_LIBRARIES = {
    'GL': 'libgl1 (for Procgen)',
    'glib-2.0': 'libglib2.0-0 (for Procgen)',
    'EGL': 'libegl1 and libegl-mesa0 (for the gl renderer)',
}
_ESSENTIAL = ('pixelroll', 'renderer raycast', 'procgen')
_TIMED_SECONDS = 1


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found. Its repr has a line for each finding.

    Attributes:
        findings: a version, a rate or an error, by what was checked.
        broken: the names of the checks that raised an error.
    """

    findings: dict[str, str]
    broken: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether only one of pixelroll's two packages is installed, and its ray caster and Procgen work."""
        return not any(name in self.broken for name in _ESSENTIAL)

    def __repr__(self) -> str:
        return '\n'.join(f'{name:<22}{finding}' for name, finding in self.findings.items())


@public
def doctor(options: Options) -> Diagnosis:
    """Reports the versions, any missing system libraries, the OpenGL driver, and each renderer's speed here.

    Returns:
        The `findings`, and in `ok` whether the installed package works.
    """
    findings = {}
    broken = []
    for name, probe in _probes().items():
        try:
            findings[name] = probe()
        except Exception as error:  # Whatever is broken is the finding.
            findings[name] = f'does not work: {" ".join(str(error).split())}'
            broken.append(name)
    return Diagnosis(findings, tuple(broken))


def _probes() -> dict[str, Callable[[], str]]:
    """Returns the checks by name. The light install gets only those of what it has."""
    light = install.is_light()
    packages = _LIGHT_PACKAGES if light else _PACKAGES
    extras = _LIGHT_EXTRAS if light else _EXTRAS
    versions = {
        'python': lambda: f'{platform.python_version()} on {platform.platform()}, {usable_cores()} cores',
        'pixelroll': _own_version,
        **{package: functools.partial(_version, package) for package in packages},
        **{f'extra {extra}': functools.partial(_named_version, package) for extra, package in extras.items()},
    }
    raycast = {'renderer raycast': functools.partial(_frame_rate, 'raycast')}
    if light:
        return versions | raycast if install.has_control() else versions
    return {
        **versions,
        'system libraries': _missing_libraries,
        'OpenGL driver': _opengl_driver,
        'renderer gl': functools.partial(_frame_rate, 'gl'),
        **raycast,
        'procgen': _procgen_rate,
    }


def _own_version() -> str:
    if conflict := install.conflict():
        raise PixelrollError(conflict)
    return f'{install.version()} ({install.LIGHT})' if install.is_light() else install.version() or 'not installed'


def _version(package: str) -> str:
    return version.installed(package)[package] or 'not installed'


def _named_version(package: str) -> str:
    return f'{package} {_version(package)}'


def _missing_libraries() -> str:
    missing = [package for name, package in _SYSTEM_LIBRARIES.items() if not ctypes.util.find_library(name)]
    return f'missing {", ".join(missing)}' if missing else 'none missing'


def _opengl_driver() -> str:
    from ...datagen.rendering import gl

    return gl.driver()


def _frame_rate(renderer: str) -> str:
    with registry.open_unstacked(registry.resolve_config('dm-walker-walk')) as env:
        view = env.view(registry.resolve_config('pixels-dm-walker-walk', renderer=renderer))
        env.reset()
        rate = _calls_per_second(view.render, between=lambda: env.step(np.zeros(6)))
    return f'{rate:,.0f} frames a second (walker, 84x84)'


def _procgen_rate() -> str:
    with registry.make_env('procgen-starpilot-200-0') as env:
        rate = _calls_per_second(lambda: env.step(4), between=lambda: None)
    return f'{rate:,.0f} steps a second (starpilot)'


def _calls_per_second(timed: Callable[[], object], between: Callable[[], object]) -> float:
    """Returns the rate of `timed`, leaving out the time of `between`, which runs before each call."""
    timed()  # The first call compiles or loads.
    calls = 0
    seconds = 0.0
    while seconds < _TIMED_SECONDS:
        between()
        start = time.perf_counter()
        timed()
        seconds += time.perf_counter() - start
        calls += 1
    return calls / seconds
