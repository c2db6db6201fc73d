"""--test_episodes, and what the card says."""

import base64
import html.parser
import io
import pathlib
import re
import shlex

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from pixelroll import datagen, datasets
from pixelroll.datagen.envs.procgen.suite import PROCGEN_LEVELS
from pixelroll.datagen.envs.registry import describe
from tests import support
from tests.datasets import synthetic
from tests.support import CARTPOLE, NUMPY, STARPILOT, ok, refused

pytestmark = pytest.mark.usefixtures('without_beam')


def generate(folder, *flags):
    ok('generate', *flags, f'--save_dir={folder}', '--name=d')
    return folder / 'd'


def test_procgens_test_split_is_on_other_levels_and_can_be_added_later(tmp_path):
    path = generate(tmp_path / 'whole', *STARPILOT, '--test_episodes=3')
    train, test = (datasets.load(path, split) for split in ('train', 'test'))
    assert len(test) == 3 and max(each.metadata['level_seed'] for each in train) < 200
    assert min(each.metadata['level_seed'] for each in test) >= 200
    assert np.array_equal(
        test.make_env().reset(test[2].metadata['seed']).observation['pixels'], test[2].observation['pixels'][0]
    )
    assert sorted(int(each['episode_id']) for each in tfds.load('d', data_dir=path.parent, split='test')) == [0, 1, 2]
    assert '10 replayed' in ok('verify', path, '--replay=all')

    for size in (0, 1, 3):
        grown = generate(tmp_path / 'grown', *STARPILOT, f'--test_episodes={size}')
    assert support.tree(grown) == support.tree(path)
    assert 'cannot shrink' in refused('generate', *STARPILOT, f'--save_dir={path.parent}', '--name=d')


@pytest.mark.parametrize('name', ['procgen-maze-5-3', f'procgen-maze-5-{PROCGEN_LEVELS - 5}'])
def test_held_out_levels_are_many_and_none_is_a_training_level(name):
    task = describe(name)
    assert len(task.held_out_levels) > 10**9 and not any(level in task.held_out_levels for level in task.levels)


def flat_picture(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new('RGB', (8, 8), (shade, 0, 255)).save(path)


@pytest.mark.parametrize('davis', [False, True])
def test_no_background_of_a_folder_is_in_both_splits(tmp_path, davis):
    for index, name in enumerate(['bear', 'boat', 'bus', 'camel' if not davis else 'blackswan']):
        flat_picture(tmp_path / 'pictures' / (f'JPEGImages/480p/{name}/0.png' if davis else f'{name}.png'), 60 * index)
    folder = f'--background_dir={tmp_path}/pictures'
    flags = (
        '--env_name=pixels-dm-cartpole-swingup-distractor',
        '--policy=random',
        '--action_repeat=1000',
        NUMPY,
        folder,
    )
    path = generate(tmp_path, *flags, '--image_size=16', '--num_episodes=12', '--test_episodes=4')

    def shades(split):
        frames = (episode.observation['pixels'][0].reshape(-1, 3) for episode in datasets.load(path, split))
        return {
            round(red / 60) for frame in frames for red, green, blue in frame.tolist() if green == 0 and blue == 255
        }

    assert (shades('train'), shades('test')) == ({0, 1, 2}, {3})
    assert 'Frames were not' not in ok('verify', path, folder)


def test_the_built_in_test_backgrounds_are_others():
    def skies(split):
        env = datagen.make_env('pixels-dm-cartpole-swingup', distractor='easy', split=split, image_size=16)
        return [env.reset(seed).observation['pixels'] for seed in range(5)]

    assert all(np.array_equal(*pair) for pair in zip(skies(None), skies('train'), strict=True))
    assert all(np.mean(one != other) > 0.3 for one, other in zip(skies(None), skies('test'), strict=True))


def test_the_card_counts_test_episodes_that_start_as_training_ones_do(tmp_path):
    train, test = ([synthetic.episode(index, 2) for index in ids] for ids in (range(20), range(17, 22)))
    path = pathlib.Path(synthetic.stored(tmp_path, train, test=test))
    line = '3 of 5 test episodes start on'
    assert line in ok('show', path) and line in (path / '1.0.0/card.html').read_text()


def test_the_cards_figures_pictures_and_command_are_the_datasets(tmp_path):
    path = generate(tmp_path, *CARTPOLE, NUMPY, '--epsilon=0.25', '--seed=7', '--test_episodes=1')
    whole, out = support.tree(path), ok('show', path)
    card, episodes = (path / '1.0.0/card.html').read_text(), list(datasets.load(path))
    totals = [episode.reward.sum() for episode in episodes]
    assert re.search(rf'train +5 +125 +{np.mean(totals):.3g} ± ', out)
    order = np.argsort(totals)
    for data, index in zip(re.findall(r'base64,([^"]+)', card), order[[-1, 2, 0]], strict=True):
        picture = Image.open(io.BytesIO(base64.b64decode(data)))
        first = np.asarray(picture.convert('RGB'), int)[::2, ::2]
        assert picture.n_frames == 26 and np.abs(first - episodes[index].observation['pixels'][0]).mean() < 5

    ok(*shlex.split(out.partition('To rebuild it: pixelroll ')[2].partition('\n')[0]), f'--save_dir={tmp_path}/again')
    assert support.tree(tmp_path / 'again/d') == whole
    generate(tmp_path, *CARTPOLE, NUMPY, '--epsilon=0.25', '--seed=7', '--test_episodes=2')
    assert not (path / '1.0.0/card.html').exists()


def test_names_are_escaped_and_the_card_loads_nothing(tmp_path):
    episodes = [synthetic.episode(index, 3) for index in range(2)]
    episodes[0].metadata['policy'] = '<script src=//x></script>\x1b[2J'
    out = ok('show', synthetic.stored(tmp_path, episodes), f'--card={tmp_path}/out/card.html')
    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(card := (tmp_path / 'out/card.html').read_text())
    assert '&lt;script' in card and '\x1b' not in out and not {'script', 'link'} & {name for name, _ in tags}
    assert [each['src'][:5] for _, each in tags if 'src' in each] == ['data:'] * 3
