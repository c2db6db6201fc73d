"""pixelroll-lite, in interpreters that see only its wheel and what that requires.

`make install-check` also installs it with pip, under numpy 2 and beside PyTorch.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tomllib
import types
import zipfile

import pytest
from packaging.requirements import Requirement

from pixelroll.datagen import UsageError
from pixelroll.datagen.core import install
from pixelroll.pipelines.commands.table import COMMANDS
from tests.support import CARTPOLE, FORMATS, NUMPY, ROOT
from tests.test_docs import blocks
from tests.test_imports import MODULES

LITE = ROOT / 'packaging/lite'
LIGHT, FULL = (tomllib.loads((folder / 'pyproject.toml').read_text())['project'] for folder in (LITE, ROOT))

# Prints the message of the UsageError that each argument raises when it is run.
REFUSALS = """
import sys
from pixelroll import datagen, datasets, pipelines
dataset = datasets.load(sys.argv[1])
for statement in sys.argv[2:]:
    try:
        exec(statement)
    except datagen.UsageError as error:
        print(error)
"""


@pytest.fixture(scope='module')
def wheel(tmp_path_factory):
    """Built from the sdist, so that both are tested."""
    folder = tmp_path_factory.mktemp('dist')
    build = [sys.executable, '-P', '-m', 'build', '--no-isolation', '--outdir', folder, LITE]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob('*.whl'))


@pytest.fixture(scope='module')
def site(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp('site')
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    link_packages(LIGHT['dependencies'], folder)
    return folder


def link_packages(requirements, folder):
    """Makes installed packages visible in `folder`, with all that they require."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({'extra': ''}):
            continue
        package = importlib.metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in package.files} - {'..', 'bin', '__pycache__'}:
            if not (folder / top).exists():
                link = shutil.copytree if top == 'cv2' else os.symlink  # OpenCV's loader follows links.
                link(package.locate_file(top), folder / top)
        link_packages(package.requires or (), folder)


def python(folders, *arguments, cwd=None):
    env = os.environ | {'PYTHONPATH': os.pathsep.join(map(str, folders))}
    command = [sys.executable, '-S', '-P', *map(str, arguments)]
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)


def printed(folders, program, *arguments, cwd=None):
    result = python(folders, '-c', program, *arguments, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_wheel_has_all_the_source_and_no_weights(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if 'dist-info' not in name}
    assert files == {f'pixelroll/{path.relative_to(ROOT)}': path.read_bytes() for path in MODULES.values()}


def test_the_two_packages_agree_on_their_version_and_bounds():
    def bounds(project):
        listed = [*project['optional-dependencies'].values(), project['dependencies']]
        return {each.name: set(each.specifier) for group in listed for each in map(Requirement, group)}

    light, full = bounds(LIGHT), bounds(FULL)
    for name in ('numpy', 'opencv-python-headless'):  # Their upper bounds come from Procgen.
        full[name] = {bound for bound in full[name] if bound.operator != '<'}
    assert light == {name: full[name] for name in light}
    assert (LIGHT['version'], LIGHT['scripts']) == (FULL['version'], FULL['scripts'])


@pytest.mark.parametrize('format', FORMATS)
def test_it_reads_samples_and_writes(site, made, format, tmp_path):
    program = """
import sys
from pixelroll import datasets
dataset = datasets.load(sys.argv[1])
print(dataset[4].observation['pixels'].shape, len(dataset.returns))
print(next(dataset.transitions(7, frame_stack=2, memory=0))['observation']['pixels'].shape)
print(next(dataset.sequences(2, 3))['reward'].shape)
copy = datasets.write(dataset, name='copy', save_dir='.', format='numpy')
merged = datasets.merge([dataset.select(episode_id=[1, 4])], name='two', save_dir='.', format='numpy')
print(len(copy), len(merged))
"""
    lines = printed([site], program, made(*CARTPOLE, format), cwd=tmp_path)
    assert lines == ['(26, 32, 32, 3) 5', '(7, 32, 32, 6)', '(2, 3)', '5 2']


def test_each_function_that_needs_more_says_so_before_any_work(site, made, tmp_path):
    full = 'needs the full install, and this is pixelroll-lite'
    control = "pip install './packaging/lite[control]'"
    expected = {
        **{f'pipelines.{each.function}': full for name, each in COMMANDS.items() if name != 'doctor'},
        'from pixelroll import policies': full,
        'import pixelroll.datasets.tfds': full,
        'dataset.transitions().as_tf_dataset()': full,
        'datasets.tfds_transitions(None)': full,
        "datasets.write(dataset, name='copy', save_dir='.')": "give `format='numpy'`",
        "datagen.make_gym_env('procgen-starpilot-200-0')": full,
        'dataset.make_env()': control,
        'dataset.make_gym_env()': control,
        'datagen.Raycaster': control,
        "datasets.load('s3://bucket/walk')": "pip install './packaging/lite[s3]'",
    }
    lines = printed([site], REFUSALS, made(*CARTPOLE, NUMPY), *expected, cwd=tmp_path)
    assert len(lines) == len(expected), lines
    for line, text in zip(lines, expected.values(), strict=True):
        assert text in line
    assert not os.listdir(tmp_path)


def test_the_command_line_refuses_in_one_line_and_its_doctor_works(site):
    refusal, doctor, version = (
        python([site], '-m', 'pixelroll.pipelines', word) for word in ('generate', 'doctor', '--version')
    )
    assert refusal.returncode == 2 and refusal.stderr.count('\n') == 1
    assert refusal.stderr.startswith('pixelroll: The command generate needs the full install')
    assert doctor.returncode == 0 and '(pixelroll-lite)' in doctor.stdout and 'does not work' not in doctor.stdout
    assert version.stdout == f'{LIGHT["version"]}\n'


def test_the_extra_control_replays_an_episode(site, made, tmp_path):
    link_packages(LIGHT['optional-dependencies']['control'], tmp_path)
    program = """
import sys
from pixelroll import datasets
from pixelroll.datagen.distractors.backgrounds import library, video
dataset = datasets.load(sys.argv[1])
env = dataset.make_gym_env(obs_type='state', masks=False, distractor='none')
env.reset(seed=dataset[1].metadata['seed'])
print(max(abs(env.step(action)[1] - reward) for action, reward in zip(dataset[1].action, dataset[1].reward)))
"""
    assert float(*printed([site, tmp_path], program, made(*CARTPOLE, NUMPY))) < 1e-5


def test_python_3_13_is_told_why_it_has_no_control_suite(monkeypatch):
    monkeypatch.setattr(install, 'packages', lambda: {install.LIGHT: '0.2.0'})
    monkeypatch.setattr(install, 'has_control', lambda: False)
    monkeypatch.setattr(install, 'sys', types.SimpleNamespace(version_info=(3, 13, 0)))
    with pytest.raises(UsageError, match=r'takes Python 3\.11 or 3\.12: dm-control requires labmaze'):
        install.require_control('The Control Suite')


def test_having_both_packages_is_noticed(site, tmp_path):
    left_by_a_build = tmp_path / 'pixelroll.egg-info'
    left_by_a_build.mkdir()
    (left_by_a_build / 'PKG-INFO').write_text('Name: pixelroll\nVersion: 0.2.0\n')
    assert python([site, tmp_path], '-W', 'error', '-c', 'import pixelroll.datagen').returncode == 0

    installed = tmp_path / 'pixelroll-0.2.0.dist-info'
    installed.mkdir()
    (installed / 'METADATA').write_text('Name: pixelroll\nVersion: 0.2.0\n')
    (installed / 'WHEEL').write_text('Wheel-Version: 1.0\n')
    result = python([site, tmp_path], '-m', 'pixelroll.pipelines', 'doctor')
    assert result.returncode == 1 and 'does not work: Both pixelroll and pixelroll-lite' in result.stdout
    assert 'RuntimeWarning: Both pixelroll and pixelroll-lite are installed' in result.stderr


def test_the_pages_example_runs(site, made, tmp_path):
    shutil.copytree(made(*CARTPOLE, NUMPY), tmp_path / 'data/cartpole')
    assert printed([site], *blocks('docs/lite.md', 'python'), cwd=tmp_path) == ['(256, 32, 32, 9)']
