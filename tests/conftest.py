import functools
import os
import pathlib
import re
import shutil

os.environ.update(
    AWS_EC2_METADATA_DISABLED='true', NO_GCE_CHECK='true', TF_CPP_MIN_LOG_LEVEL='3', TF_USE_LEGACY_KERAS='1'
)
# The tests already fill every core, and these libraries' idle threads spin.
os.environ.update(OPENBLAS_NUM_THREADS='1', TF_NUM_INTEROP_THREADS='1', TF_NUM_INTRAOP_THREADS='1')

import hypothesis
import pytest

from pixelroll.datagen.rendering import gl_switch

# As in the command line, since this process holds TensorFlow. Tests of a user's own program start another process.
gl_switch.allowed = False

hypothesis.settings.register_profile('seeded', derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis.settings.load_profile('seeded')


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that slow.txt lists."""
    lines = pathlib.Path(__file__).with_name('slow.txt').read_text().splitlines()
    slow = re.compile('|'.join(line for line in lines if line and not line.startswith('#')))
    for item in items:
        if slow.search(item.nodeid):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope='session', autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the encoders and features that tests make out of the user's cache."""
    os.environ['XDG_CACHE_HOME'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture(scope='session', autouse=True)
def dry_runs_here():
    """Spares each dry run a new process. Commands that tests start as processes still run it in a worker."""
    from pixelroll.pipelines.runtime.execution import Execution

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Execution, 'prepare', Execution.call)
        yield


@pytest.fixture(scope='session')
def made(tmp_path_factory):
    """Runs `generate` once for each set of flags, and returns the dataset's path. Copy it before changing it.

    No Beam or worker has a part in it, so it is also a reference for runs that have them.
    """
    from tests.support import ok

    @functools.cache
    def make(*flags, name='d'):
        save_dir = tmp_path_factory.mktemp('made')
        with pytest.MonkeyPatch.context() as patch:
            write_here(patch)
            ok('generate', *flags, f'--save_dir={save_dir}', f'--name={name}')
        return save_dir / name

    return make


@pytest.fixture
def copied(made, tmp_path):
    return lambda *flags: shutil.copytree(made(*flags), tmp_path / 'd')


@pytest.fixture
def without_beam(monkeypatch):
    """Writes shards in this process, for tests that need many datasets and are not about how they are run."""
    write_here(monkeypatch)


def write_here(monkeypatch):
    from pixelroll.pipelines.runtime.execution import Execution

    def run(self, job, sizes, *_):
        work = job.open()
        for item in sizes:
            work(item, lambda done: None)

    monkeypatch.setattr(Execution, 'run', run)
