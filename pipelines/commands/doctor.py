"""usage: pixelroll doctor

Shows the versions, the missing system libraries, the OpenGL driver, and the rate of each renderer on this machine.
"""

import ctypes.util
import importlib.metadata
import platform
import time
from collections.abc import Callable, Sequence

import numpy as np
from absl import flags as absl_flags

from ...datagen import make_env
from ...datagen.core.errors import PixelrollError
from ..runtime.execution import usable_cores
from . import options

_PACKAGES = (
    'pixelroll', 'numpy', 'mujoco', 'dm-control', 'procgen-mirror', 'numba', 'ai-edge-litert', 'apache-beam',
    'tensorflow', 'tensorflow-datasets',
)  # fmt: skip
_EXTRAS = {'agents': 'tf-agents', 'onnx': 'onnxruntime', 'dask': 'distributed', 's3': 's3fs', 'gcs': 'gcsfs'}
_SYSTEM_LIBRARIES = {
    'GL': 'libgl1 (for Procgen)',
    'glib-2.0': 'libglib2.0-0 (for Procgen)',
    'EGL': 'libegl1 and libegl-mesa0 (for --renderer=gl)',
}
_TIMED_SECONDS = 1


def define_flags(flags: absl_flags.FlagValues) -> None:
    pass


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    options.no_arguments(arguments)
    _show('python', lambda: f'{platform.python_version()} on {platform.platform()}, {usable_cores()} cores')
    for package in _PACKAGES:
        _show(package, lambda package=package: _version(package))
    for extra, package in _EXTRAS.items():
        _show(f'extra {extra}', lambda package=package: f'{package} {_version(package)}')
    missing = [package for name, package in _SYSTEM_LIBRARIES.items() if not ctypes.util.find_library(name)]
    _show('system libraries', lambda: f'missing {", ".join(missing)}' if missing else 'none missing')
    _show('OpenGL driver', _driver)
    _show('renderer gl', lambda: _frame_rate('gl'))
    works = [_show('renderer raycast', lambda: _frame_rate('raycast')), _show('procgen', _procgen_rate)]
    if not all(works):
        raise PixelrollError('The default renderer or Procgen does not work here; the lines above say why.')


def _show(name: str, probe: Callable[[], str]) -> bool:
    try:
        finding, works = probe(), True
    except Exception as error:  # Whatever is broken is the finding.
        finding, works = f'does not work: {" ".join(str(error).split())}', False
    print(f'{name:<22}{finding}', flush=True)
    return works


def _version(package: str) -> str:
    return next((each.version for each in importlib.metadata.distributions(name=package)), 'not installed')


def _driver() -> str:
    from ...datagen.rendering import gl

    return gl.driver()


def _frame_rate(renderer: str) -> str:
    from ...datagen.core.config import EnvConfig
    from ...datagen.envs.control.control_env import ControlEnv

    with ControlEnv(EnvConfig.resolve('dm-walker-walk')) as env:
        view = env.view(EnvConfig.resolve('pixels-dm-walker-walk', renderer=renderer))
        env.reset()
        rate = _rate(view.observe, between=lambda: env.step(np.zeros(6)))
    return f'{rate:,.0f} frames a second (walker, 84x84)'


def _procgen_rate() -> str:
    with make_env('procgen-starpilot-200-0') as env:
        return f'{_rate(lambda: env.step(4), between=lambda: None):,.0f} steps a second (starpilot)'


def _rate(timed: Callable[[], object], between: Callable[[], object]) -> float:
    timed()  # The first call compiles or loads.
    calls, seconds = 0, 0.0
    while seconds < _TIMED_SECONDS:
        between()
        start = time.perf_counter()
        timed()
        calls, seconds = calls + 1, seconds + time.perf_counter() - start
    return calls / seconds
