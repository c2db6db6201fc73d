"""Every `pixelroll` command as a Python function.

A function's keyword arguments are its command's flags. It returns a result, and prints nothing but progress:

    from pixelroll import pipelines

    dataset = pipelines.generate(env_name='pixels-dm-walker-walk', num_episodes=20, name='walk')
    pipelines.verify(dataset)

Notices go to the logger `pixelroll`; `logging.basicConfig(level=logging.INFO)` shows them all.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api.benchmark import benchmark
    from .api.doctor import doctor
    from .api.evaluate import evaluate
    from .api.export import export
    from .api.generate import generate
    from .api.import_dataset import import_dataset
    from .api.list_available import list_available
    from .api.merge import merge
    from .api.package import package
    from .api.rerender import rerender
    from .api.show import show
    from .api.train import train
    from .api.verify import verify

__all__ = [
    'benchmark',
    'doctor',
    'evaluate',
    'export',
    'generate',
    'import_dataset',
    'list_available',
    'merge',
    'package',
    'rerender',
    'show',
    'train',
    'verify',
]


def __getattr__(name: str) -> object:
    """Loads a function on first use, because the command line must set environment variables before numpy loads."""
    if name not in __all__:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    if name != 'doctor':
        from ..datagen.core import install

        install.require_full(f'`pipelines.{name}`')
    function = getattr(importlib.import_module(f'.api.{name}', __name__), name)
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
