import concurrent.futures
import platform
import subprocess
import sys
import time
import types

import numpy as np
import pytest

from pixelroll.datagen import PixelrollError, Raycaster
from pixelroll.datagen.rendering.raycast import compiled
from tests.raycast.scenes import MESH_SCENES, SCENES, physics_of, striped_sky


@pytest.fixture
def compilations(monkeypatch):
    """Replaces the compiler with a quick one, and lists its calls."""
    calls = []

    def compile_code(cpu, features):
        calls.append(cpu)
        time.sleep(0.05)  # Long enough for other threads to find the cache empty.
        return b'machine code'

    monkeypatch.setattr(compiled, 'compile_code', compile_code)
    return calls


def test_fresh_code_draws_the_bytes_of_cached_code_even_for_another_instruction_set(monkeypatch):
    def frames():
        for model in (SCENES | MESH_SCENES).values():
            caster = Raycaster(physics_of(model))
            yield from (*caster.render_with_mask(), caster.render_depth())
        yield Raycaster(physics_of(SCENES['plain'])).render(striped_sky())

    cached = list(frames())
    has_avx512 = platform.machine() == 'x86_64' and '+avx512f' in compiled.host()[1]
    fresh = compiled.Kernel(compiled.compile_code(*(('haswell', '') if has_avx512 else compiled.host())))
    monkeypatch.setattr(compiled, 'load', lambda: fresh)
    for image, expected in zip(frames(), cached, strict=True):
        np.testing.assert_array_equal(image, expected)


def test_workers_that_start_together_compile_once(tmp_path, compilations):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled.cached_code, [[tmp_path]] * 4))
    assert results == [b'machine code'] * 4
    assert len(compilations) == 1


def test_a_damaged_cache_is_replaced(tmp_path, compilations):
    compiled.cached_code([tmp_path])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert compiled.cached_code([tmp_path]) == compiled.cached_code([tmp_path]) == b'machine code'
    assert len(compilations) == 2


def test_folders_that_cannot_be_written_are_passed_over(tmp_path, compilations):
    (tmp_path / 'file').touch()
    blocked, spare = tmp_path / 'file' / 'cache', tmp_path / 'spare'  # Unlike permissions, this stops root too.
    assert compiled.cached_code([blocked]) == b'machine code'
    assert compiled.cached_code([blocked, spare]) == compiled.cached_code([blocked, spare]) == b'machine code'
    assert len(compilations) == 2


def test_an_edit_to_any_kernel_or_another_cpu_misses_the_cache(tmp_path, monkeypatch):
    for name in 'first.py', 'second.py':
        (tmp_path / name).write_text('gain = 1')
    names = [compiled.cache_name(tmp_path)]
    (tmp_path / 'second.py').write_text('gain = 2')
    names.append(compiled.cache_name(tmp_path))
    monkeypatch.setattr(compiled, 'host', lambda: ('other', ''))
    names.append(compiled.cache_name(tmp_path))
    assert len(set(names)) == 3


def test_a_broken_compiler_is_reported_in_one_line(tmp_path, monkeypatch):
    (tmp_path / 'numba.py').write_text('raise ImportError("half installed")')
    monkeypatch.setenv('PYTHONPATH', str(tmp_path))
    with pytest.raises(PixelrollError, match=r'^The ray caster did not compile \(ImportError: half installed\).*$'):
        compiled.compile_code(*compiled.host())


def test_the_methods_that_the_compiler_replaces_still_exist_in_numba(monkeypatch):
    # If Numba renamed one, replacing it would do nothing, and compiling would silently take much longer.
    from pixelroll.datagen.rendering.raycast import compiler

    originals = {name: getattr(compiler.codegen, name) for name in ('JITCodeLibrary', 'JITCPUCodegen')}
    stand_ins = {name: types.SimpleNamespace() for name in originals}
    monkeypatch.setattr(compiler, 'codegen', types.SimpleNamespace(**stand_ins))
    compiler._keep_numba_to_llvm_ir()
    for name, original in originals.items():
        assert vars(stand_ins[name])
        for method, replacement in vars(stand_ins[name]).items():
            assert replacement.__code__.co_argcount == getattr(original, method).__code__.co_argcount, method


def test_each_part_imports_only_what_it_needs():
    script = """if True:
        import sys
        from pixelroll.datagen.rendering import sky
        from pixelroll.datagen.rendering.raycast import version
        assert not {'mujoco', 'llvmlite'} & set(sys.modules)
        from pixelroll.datagen import Raycaster
        from pixelroll.datagen.rendering import mujoco_import
        Raycaster(mujoco_import.dm_mujoco.Physics.from_xml_string('<mujoco/>'), camera_id=-1).render()
        assert not {'numba', 'OpenGL', 'tensorflow'} & set(sys.modules)
    """
    subprocess.run([sys.executable, '-c', script], check=True)
