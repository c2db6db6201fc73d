"""Records the software and hardware that made a dataset, so that a resumed or verified one can be compared with it."""

import ctypes
import dataclasses
import functools
import hashlib
import math
import pathlib
import platform
import re

import numpy as np

from ...datagen.core import install, lookup, version
from ...datagen.core.config import EnvConfig
from ...datagen.envs import registry
from ...datagen.rendering.raycast.version import VERSION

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
# These decide the last bits of a user's own policy.
_POLICY_RUNTIMES = ('onnxruntime', 'tensorflow', 'torch', 'jaxlib')


@dataclasses.dataclass(frozen=True)
class BackgroundSet:
    """The clips that a dataset's backgrounds came from.

    Attributes:
        source: 'procedural' for the built-in clips, or else 'davis', 'videos' or 'photographs'.
        clips: how many there are.
        digest: a digest of their content.
    """

    source: str
    clips: int
    digest: str


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What made a dataset. All but `libraries` and `cpu` define its episodes, so a run cannot resume if they change.

    Attributes:
        rollout_version: `datagen.core.version.VERSION`.
        simulators: the suite's fingerprint.
        raycaster_version: the ray caster's version, or None if the ray caster is not used.
        backgrounds: the clips behind the agent, or None if no distractor shows any.
        libraries: the first run's versions of other libraries. They affect only last bits.
        cpu: the first run's processor, which also affects only last bits.
        distractor_source: a digest of the file that defines a user's own distractor, or of both splits' files.
    """

    rollout_version: int
    simulators: dict[str, str]
    raycaster_version: int | None
    backgrounds: BackgroundSet | None
    libraries: dict[str, str]
    cpu: str
    distractor_source: str | None = None

    @classmethod
    def here(cls, env: EnvConfig) -> 'Provenance':
        """Returns what a dataset of `env` would record if it were made on this machine."""
        registry.require_trusted(env)
        backgrounds = None
        if env.any_split_has_backgrounds:
            from ...datagen.distractors.backgrounds.library import describe_backgrounds

            backgrounds = BackgroundSet(**describe_backgrounds(env))
        raycast = env.task.uses_mujoco and env.renderer == 'raycast'
        libraries = version.installed(*_LIBRARIES) | {'pixelroll': install.version(), 'arithmetic': _arithmetic()}
        if env.renderer == 'gl' and env.obs_type == 'pixels':
            from ...datagen.rendering import gl

            libraries['opengl'] = gl.driver()
        own_distractors = [code for option, code in env.user_code.items() if option != 'env_name']
        return cls(
            rollout_version=version.VERSION,
            simulators=simulators(env),
            raycaster_version=VERSION if raycast else None,
            backgrounds=backgrounds,
            libraries=libraries,
            cpu=_cpu(),
            distractor_source='+'.join(map(lookup.source_digest, own_distractors)) or None,
        )


def simulators(env: EnvConfig) -> dict[str, str]:
    """Returns the fingerprint of `env`'s suite on this machine: library versions and file digests, by name."""
    return dict(registry.fingerprint(env))


@functools.cache
def machine() -> str:
    """Returns three digests, joined by hyphens, that are equal on two machines that must give the same bytes.

    The first is of the CPU type and the library versions; shards of format version 1 record only that one. The other
    two are of what this process really computes, since maths libraries choose their code when they load: for
    backgrounds, and for the simulator and the policies.
    """
    names = _digest(repr((_cpu(), version.installed(*_LIBRARIES[1:]))).encode(), 12)
    episodes = _digest(repr((_arithmetic(), _vector_extensions(), version.installed(*_POLICY_RUNTIMES))).encode())
    return f'{names}-{_picture_arithmetic()}-{episodes}'


def same_backgrounds(other_machine: str) -> bool:
    """Returns whether a shard's machine decodes and scales backgrounds as this one does, as far as it recorded."""
    return all(ours == theirs for ours, theirs in zip(machine().split('-')[:2], other_machine.split('-'), strict=False))


def _digest(data: bytes, length: int = 8) -> str:
    return hashlib.sha256(data).hexdigest()[:length]


def _picture_arithmetic() -> str:
    """Returns a digest of what the float32 routines behind the backgrounds compute for a fixed picture."""
    from ...datagen.core.opencv import cv2

    picture = np.sin(np.linspace(0, 200, 10_000, dtype=np.float32)).reshape(100, 100)
    return _digest(cv2.resize(picture, (77, 77), interpolation=cv2.INTER_CUBIC).tobytes())


@functools.cache
def _arithmetic() -> str:
    """Returns a digest of what the C library, numpy and its BLAS compute for fixed inputs."""
    # Two C libraries disagree on about one input in a thousand.
    inputs = np.linspace(0.001, 0.999, 20_000)
    angles = (20 * inputs).tolist()
    results = [
        [function(angle) for angle in angles] for function in (math.sin, math.cos, math.exp, math.log, math.tanh)
    ]
    results += [[math.atan2(angle, 3) for angle in angles], [math.pow(angle, 1.7) for angle in angles], _sincos(angles)]
    results += [function(inputs) for function in (np.sin, np.cos, np.exp, np.log, np.log1p, np.arctanh)]
    results.append([row @ row for row in inputs.reshape(-1, 50)])
    return _digest(b''.join(np.asarray(result).tobytes() for result in results))


def _sincos(angles: list[float]) -> list[float]:
    """Returns the results of the C library's `sincos`, which MuJoCo calls and which can differ from `sin` and `cos`."""
    sincos = getattr(ctypes.CDLL(None), 'sincos', None)  # A GNU extension.
    if sincos is None:
        return []
    sine = ctypes.c_double()
    cosine = ctypes.c_double()
    results = []
    for angle in angles:
        sincos(ctypes.c_double(angle), ctypes.byref(sine), ctypes.byref(cosine))
        results += [sine.value, cosine.value]
    return results


def _cpu_info() -> str:
    info = pathlib.Path('/proc/cpuinfo')
    return info.read_text() if info.exists() else ''


def _vector_extensions() -> list[str]:
    """Returns the CPU's vector extensions. LiteRT chooses its kernels by them, and a virtual machine can hide some."""
    return sorted(set(re.findall(r'\b(?:avx|amx|fma|f16c)\w*', _cpu_info())))


def _cpu() -> str:
    """Returns the processor's architecture and model."""
    text = _cpu_info()
    # Virtual machines give many generations one name, so the family and model numbers go in too.
    found = (re.search(rf'^{key}\s*: (.*)$', text, re.MULTILINE) for key in ('model name', 'cpu family', 'model'))
    return ' '.join([platform.machine(), *(match[1] for match in found if match)])
