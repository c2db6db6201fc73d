import ast
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import CARTPOLE, FORMATS, NUMPY, ROOT

ORDER = ['datagen', 'datasets', 'policies', 'pipelines']


def imported_packages(path):
    depth = len(path.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.partition('.')[0]] if node.module else (alias.name for alias in node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, 'level', 0):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            assert not {name.partition('.')[0] for name in names} & {'pixelroll', *ORDER}, f'{path}: not relative'


def loaded_by(program):
    report = "; import sys; print(*{name.partition('.')[0] for name in sys.modules})"
    return set(subprocess.check_output([sys.executable, '-P', '-c', program + report], text=True).split())


def test_imports_run_one_way():
    builders = set(ROOT.glob('datasets/tfds/*.py'))  # They sit above `pipelines`.
    found = {
        package: {name for path in set((ROOT / package).rglob('*.py')) - builders for name in imported_packages(path)}
        for package in ORDER
    }
    for position, package in enumerate(ORDER):
        assert found[package] <= set(ORDER[:position]), package
    assert found['pipelines'] == set(ORDER[:3])
    sources = (path.read_text() for package in ORDER for path in (ROOT / package).rglob('*.py'))
    assert not any(re.search(r'from (\.+|[.a-z]+\.)tfds\b|import tfds\b', text) for text in sources)


def test_only_the_command_line_knows_about_flags():
    users = [path for package in ORDER for path in (ROOT / package).rglob('*.py') if 'import flags' in path.read_text()]
    assert users and all(path.name == 'cli.py' or path.parent.name == 'commands' for path in users)


def test_every_package_is_listed_for_the_wheel():
    folders = {path.parent.relative_to(ROOT) for package in ORDER for path in (ROOT / package).rglob('*.py')}
    listed = tomllib.loads((ROOT / 'pyproject.toml').read_text())['tool']['setuptools']['packages']
    assert set(listed) == {'.'.join(('pixelroll', *folder.parts)) for folder in folders}


@pytest.mark.parametrize('format', FORMATS)
def test_reading_loads_nothing_heavy(made, format):
    loaded = loaded_by(f'from pixelroll import datasets; datasets.load({str(made(*CARTPOLE, format))!r})[0]')
    heavy = {'tensorflow', 'tensorflow_datasets', 'apache_beam', 'numba', 'mujoco', 'dm_control', 'procgen'}
    assert 'numpy' in loaded and not loaded & heavy


def test_a_worker_that_runs_a_zoo_policy_loads_no_tensorflow_beam_or_opengl(made):
    flags = ('--env_name=pixels-dm-cartpole-swingup', '--policy=zoo:best', '--distractor=easy', '--num_episodes=1')
    path = made(*flags, NUMPY)
    loaded = loaded_by(
        'from pixelroll.pipelines.operations import collector; from pixelroll.datasets.storage import store; '
        f"collector.GenerateJob(store.find({str(path)!r}), ('zoo:best',), None).open()"
    )
    assert 'ai_edge_litert' in loaded and not loaded & {'tensorflow', 'apache_beam', 'OpenGL'}
