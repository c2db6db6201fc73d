"""Loads the kernels' machine code, compiling it first if no cache has it.

Numba's own cache misses edits to the files that a function calls into, and reading it takes most of a second of
imports. So Numba runs once, in a separate process, and every other process needs only LLVM's loader.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import logging
import os
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import llvmlite.binding

from ...core.errors import PixelrollError
from ...core.paths import user_cache

llvm: Any = llvmlite.binding
_logger = logging.getLogger(__name__)

ENTRY = 'pixelroll_render'  # The one symbol that the machine code exports.
_ADDRESSES = 13  # The number of arguments of `compiler.render`.
_SOURCES = pathlib.Path(__file__).parent
_DIGEST_BYTES = hashlib.sha256().digest_size


def target_machine(cpu: str, features: str) -> Any:
    """Returns the LLVM target that generates optimised code for a CPU, given its name and features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=cpu, features=features, opt=3, jit=True)


class Kernel:
    """The compiled `compiler.render`, loaded from the bytes of an object file."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(''), target_machine(*host()))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        # Numba's convention: pointers for the result and for an exception come first, and a status is returned.
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (2 + _ADDRESSES))
        self._function = prototype(self._engine.get_function_address(ENTRY))

    def __call__(self, *addresses: int) -> bool:
        """Calls it with the addresses of its arguments, without the GIL. Returns False if it refused the scene."""
        rendered, exception = ctypes.c_bool(), ctypes.c_void_p()
        if self._function(ctypes.byref(rendered), ctypes.byref(exception), *addresses):
            raise RuntimeError('A kernel of the ray caster raised an exception.')
        return rendered.value


@functools.cache
def load() -> Kernel:
    """Returns the kernel, which is loaded once for each process."""
    return Kernel(cached_code(cache_folders()))


def host() -> tuple[str, str]:
    """Returns this CPU's name and features, as LLVM spells them."""
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # On some systems LLVM knows only the name.
        return llvm.get_host_cpu_name(), ''


def cache_folders() -> list[pathlib.Path]:
    """Returns where compiled code is looked for. It is written to the first that allows it."""
    return [_SOURCES / '__pycache__', user_cache()]


def cache_name(sources: pathlib.Path = _SOURCES) -> str:
    """Returns the cache's file name: a digest of the Python files in `sources`, of LLVM's version and of the CPU."""
    digest = hashlib.sha256(repr((llvm.llvm_version_info, llvm.get_process_triple(), host())).encode())
    for path in sorted(sources.glob('*.py')):
        digest.update(path.read_bytes())
    return f'raycast-{digest.hexdigest()[:24]}.bin'


def cached_code(folders: list[pathlib.Path]) -> bytes:
    """Returns the machine code from the first of `folders` that has it, or else compiles and caches it."""
    paths = [folder / cache_name() for folder in folders]
    if code := _read(paths):
        return code
    # Of several workers that start together, one compiles while the others wait. Locking needs no right to write.
    with open(__file__, 'rb') as lock:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (code := _read(paths)):
            _logger.info('Compiling the ray caster for this CPU, once; it takes about half a minute.')
            code = compile_code(*host())
            _write(paths, code)
    return code


def compile_code(cpu: str, features: str) -> bytes:
    """Runs `compiler.py` in a child process, and returns the object file that it makes for a CPU."""
    # Numba would optimise each kernel again inside every caller. The compiler does it once, for the whole.
    environment = {name: value for name, value in os.environ.items() if not name.startswith('NUMBA_')}
    with tempfile.NamedTemporaryFile() as output:
        command = [sys.executable, '-P', '-m', f'{__package__}.compiler', output.name, cpu, features]
        result = subprocess.run(command, env=environment | {'NUMBA_OPT': '0'}, capture_output=True, text=True)
        if result.returncode:
            errors = [line for line in result.stderr.splitlines() if 'Error' in line]
            cause = errors[-1] if errors else f'status {result.returncode}'
            error = PixelrollError(
                f"The ray caster did not compile ({cause}); reinstall numba, or use `renderer='gl'`."
            )
            raise error from RuntimeError(result.stderr)
        return output.read()


def _read(paths: list[pathlib.Path]) -> bytes | None:
    """Returns the code from the first intact cache file, or None. Each file starts with the SHA-256 of the rest."""
    for path in paths:
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                return content[_DIGEST_BYTES:]
    return None


def _write(paths: list[pathlib.Path], code: bytes) -> None:
    """Writes the code to the first of `paths` that is writable, if any is."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(code).digest() + code)
            return
