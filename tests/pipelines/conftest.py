import pathlib
import subprocess

import pytest


@pytest.fixture(scope='session')
def guard_library(tmp_path_factory):
    library = tmp_path_factory.mktemp('guard') / 'guard.so'
    source = pathlib.Path(__file__).with_name('network_guard.c')
    subprocess.run(['cc', '-shared', '-fPIC', '-o', library, source, '-ldl'], check=True)
    return library


@pytest.fixture
def guard(guard_library, tmp_path):
    """The environment that holds a child process to loopback. The test fails if the child tried to leave."""
    log = tmp_path / 'guard.log'
    log.touch()
    yield {'LD_PRELOAD': str(guard_library), 'GUARD_LOG': str(log)}
    assert log.read_text() == ''
