import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import CARTPOLE, NUMPY, ROOT, TFRECORD, ok

PAGES = [ROOT / 'README.md', ROOT / 'BUILD.md', *sorted((ROOT / 'docs').glob('*.md'))]


def blocks(page, language):
    found = re.findall(rf'```{language}\n(.*?)```', (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture
def cartpole(made, tmp_path, monkeypatch, without_beam):
    """The working directory has the README's dataset, with fewer episodes."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(made('--distractor=easy', '--num_episodes=4', name='cartpole'), 'data/cartpole')


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r'\]\(([^):#]+)[)#]', page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    'page', ['README.md', *(f'docs/{name}.md' for name in ('datasets', 'environments', 'rendering', 'sampling'))]
)
def test_the_python_examples_run(page, cartpole):
    names = {}
    for block in blocks(page, 'python'):
        exec(block, names)


@pytest.mark.parametrize('page', ['docs/rerender.md', 'docs/exchange.md', 'docs/datasets.md'])
def test_the_commands_on_datasets_run(page, cartpole):
    if 'exchange' in page:
        ok('generate', '--env_name=pixels-dm-walker-walk', '--action_repeat=500', '--policy=random', '--num_episodes=1')
        ok('export', 'data/pixels_dm_walker_walk', 'logdir/train_episodes', '--format=dreamer')
    commands = re.findall(r'^pixelroll (.*)', ''.join(blocks(page, 'sh')), re.MULTILINE)
    assert commands
    for command in commands:
        ok(*shlex.split(command))


def test_the_catalogues_example_names_its_datasets(monkeypatch):
    import tensorflow_datasets as tfds

    asked = []  # Each takes minutes to make, so test_catalog.py loads smaller ones.
    monkeypatch.setattr(tfds, 'load', lambda name, split: asked.append(tfds.builder(name, data_dir='nowhere').info))
    exec(*blocks('docs/catalog.md', 'python'), {})
    assert [info.config_name for info in asked] == ['walker_walk_expert_hard', 'starpilot_best']


@pytest.mark.parametrize(('format', 'lines'), [(NUMPY, 1), (TFRECORD, 2)])
def test_the_light_install_is_enough(made, tmp_path, format, lines):
    """An interpreter that can see only the listed packages and what those require."""
    listed = re.findall(r'^pip install ([a-z][^#]*)', ''.join(blocks('docs/datasets.md', 'sh')), re.MULTILINE)
    wanted, tops = ' '.join(listed[:lines]).split(), set()
    while wanted:
        package = importlib.metadata.distribution(wanted.pop())
        tops |= {package.locate_file(file.parts[0]) for file in package.files if file.parts[0] != '..'}
        wanted += [re.match(r'[\w.-]+', each)[0] for each in package.requires or () if 'extra ==' not in each]
    (tmp_path / 'pixelroll').mkdir()
    for top in tops:
        (shutil.copytree if top.name == 'cv2' else os.symlink)(top, tmp_path / top.name)  # It follows links.
    for name in ('datagen', 'datasets'):
        (tmp_path / 'pixelroll' / name).symlink_to(ROOT / name)
    program = (
        f'from pixelroll import datasets; d = datasets.load({str(made(*CARTPOLE, format))!r}); d[0]; '
        'next(d.sequences(2, 3)); print(len(next(d.transitions(7, memory=0))["step"]))'
    )
    assert subprocess.check_output([sys.executable, '-S', '-c', program], cwd=tmp_path, text=True) == '7\n'
