"""Finds the Gymnasium registration that an `env_name` names, and tells what code stands behind it."""

import contextlib
import inspect
import os
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium

from ...core import lookup, source_files, version
from ...core.env_names import GYM_PREFIX
from ...core.errors import UsageError, nearest, require
from ...rendering import gl_switch

_OPENGL_PACKAGES = {'OpenGL', 'dm_control', 'glfw', 'moderngl', 'mujoco', 'pybullet', 'pyglet'}
# What each family of Gymnasium's own environments simulates or renders with, by its name on PyPI.
_PYGAME = ('pygame', 'pygame-ce')
_FAMILY_LIBRARIES = {'mujoco': ('mujoco',), 'box2d': ('box2d', 'box2d-py', *_PYGAME)}
# pygame greets on stdout, looks for a screen and a sound card, and swallows SIGTERM.
_PYGAME_SETTINGS = {
    'PYGAME_HIDE_SUPPORT_PROMPT': '1',
    'SDL_AUDIODRIVER': 'dummy',
    'SDL_VIDEODRIVER': 'dummy',
    'SDL_NO_SIGNAL_HANDLERS': '1',
}
# For each id whose registration an import has replaced: the imported module, and the `EnvSpec` that it registered.
_REPLACED: dict[str, tuple[str, Any]] = {}


class Registration:
    """The registered environment that `gym:ID` or `gym:MODULE:ID` names. Making one imports `MODULE`.

    Attributes:
        env_name: the name.
        module: `MODULE`, or '' for one of Gymnasium's own environments.
        spec: Gymnasium's `EnvSpec`.
        creator: the class or function that makes the environment.

    Raises:
        UsageError: the name is malformed, the module cannot be imported, nothing is registered under the id, or
            another module has replaced its registration.
    """

    def __init__(self, env_name: str) -> None:
        self.env_name = env_name
        self.module, colon, env_id = env_name.removeprefix(GYM_PREFIX).rpartition(':')
        require(
            env_id and (not colon or lookup.is_reference(f'{self.module}:name')),
            f'A Gymnasium environment is named gym:ID or gym:MODULE:ID, as in gym:CartPole-v1; got {env_name!r}.',
        )
        with headless():
            if self.module:
                self._import_module()
            self.spec: Any = self._find_spec(env_id)
            self.creator = self._load_creator()

    def make(self, render: bool) -> Any:
        """Returns a new instance of the environment. With `render`, its `render()` returns frames."""
        # Gymnasium's checker only warns. The observations and rewards are checked as they are converted.
        arguments: dict[str, Any] = {'render_mode': 'rgb_array'} if render else {}
        return gymnasium.make(self.spec, disable_env_checker=True, **arguments)

    def imports_opengl(self) -> bool:
        """Returns whether the environment's code imports a library that renders with OpenGL."""
        modules = self._modules()
        imported = [each for name in modules if _is_users(name) for each in source_files.imported_by(name)]
        return any(map(_imports_opengl, modules + imported))

    def fingerprint(self) -> dict[str, str]:
        """Returns the versions of the libraries, and digests of the other files, that define the episodes."""
        packages = ['gymnasium']
        digests = {}
        for name in self._modules():
            parts = name.split('.')
            if parts[:2] == ['gymnasium', 'envs']:
                packages += _FAMILY_LIBRARIES.get(parts[2], _PYGAME)
            elif _is_users(name):
                digests[f'{name} source'] = lookup.source_digest(f'{name}:name')
                packages.append(parts[0])  # Its version, if it has one, stands for any compiled code.
        return {name: value for name, value in (version.installed(*packages) | digests).items() if value}

    def _import_module(self) -> None:
        """Imports `MODULE`, and notes the registrations that it replaces. Gymnasium keeps only an id's latest."""
        before = dict(gymnasium.registry)
        lookup.import_module(self.module, self.env_name)
        for env_id, spec in gymnasium.registry.items():
            if before.get(env_id, spec) is not spec:
                _REPLACED[env_id] = (self.module, spec)

    def _find_spec(self, env_id: str) -> Any:
        # Gymnasium's own look-up would import whatever stands before a colon, and choose a version for a bare name.
        spec = gymnasium.registry.get(env_id)
        if spec is None:
            if not self.module:
                advice = f'If a module registers it, name that too, as gym:MODULE:{env_id}.'
            elif self.module == '__main__':
                advice = 'Workers cannot see what a script or notebook registers, so move it into a module of its own.'
            else:
                advice = f'Importing {self.module} must call `gymnasium.register` with that id.'
            raise UsageError(
                f'Gymnasium has no environment {env_id!r}. The nearest are {nearest(env_id, gymnasium.registry)}. '
                + advice
            )
        replacer, replacement = _REPLACED.get(env_id, ('', None))
        require(
            spec is not replacement or replacer == self.module,
            f'{replacer} has registered another environment as {env_id}, so {self.env_name} would run that one in this '
            'process. Give the two different ids.',
        )
        is_gymnasiums = isinstance(spec.entry_point, str) and spec.entry_point.startswith('gymnasium.envs.')
        require(
            self.module or (is_gymnasiums and not spec.additional_wrappers),
            f"{env_id} is not one of Gymnasium's own environments, so workers need the module that registers it. Name "
            f'it as gym:MODULE:{env_id}.',
        )
        return spec

    def _load_creator(self) -> Any:
        entry_point = self.spec.entry_point
        require(entry_point, f'{self.env_name} is registered only as a vector environment; give it an `entry_point`.')
        return lookup.find(entry_point) if isinstance(entry_point, str) else entry_point

    def _modules(self) -> list[str]:
        """Returns the names of the modules that register the environment, and define it, its bases and wrappers."""
        owners = self.creator.__mro__ if isinstance(self.creator, type) else [self.creator]
        names = [self.module, *(getattr(owner, '__module__', '') for owner in owners)]
        names += [wrapper.entry_point.partition(':')[0] for wrapper in self.spec.additional_wrappers]
        return [name for name in dict.fromkeys(names) if name in sys.modules]


def class_imports_opengl(env: Any) -> bool:
    """Returns whether the class of a made environment, inside its wrappers, imports a library that uses OpenGL."""
    return any(_imports_opengl(base.__module__) for base in type(env.unwrapped).__mro__)


@contextlib.contextmanager
def headless() -> Iterator[None]:
    """Keeps pygame quiet and MuJoCo's OpenGL unloaded, if this is one of pixelroll's own processes.

    Those libraries read their settings when they start, so use it around code that may import or start them.
    """
    if gl_switch.allowed:
        yield
        return
    settings = {name: value for name, value in _PYGAME_SETTINGS.items() if name not in os.environ}
    settings['MUJOCO_GL'] = 'disable'
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def child_settings() -> dict[str, str]:
    """Returns the environment variables of a child process that may use OpenGL. It renders with EGL by default."""
    chosen = os.environ.get('MUJOCO_GL')
    return _PYGAME_SETTINGS | dict(os.environ) | {'MUJOCO_GL': chosen if chosen in ('osmesa', 'glfw') else 'egl'}


def _is_users(module_name: str) -> bool:
    """Returns whether a module belongs to neither Python nor Gymnasium. It may be an installed one."""
    package = module_name.partition('.')[0]
    return package != 'gymnasium' and package not in sys.stdlib_module_names


def _imports_opengl(module_name: str) -> bool:
    if module_name == 'builtins':  # The module of every class's base, `object`. MuJoCo adds its exceptions to it.
        return False
    for value in list(getattr(sys.modules.get(module_name), '__dict__', {}).values()):
        if inspect.ismodule(value):
            source = value.__name__
        else:
            source = value.__module__ if inspect.isclass(value) or inspect.isroutine(value) else None
        if str(source).partition('.')[0] in _OPENGL_PACKAGES:
            return True
    return False
