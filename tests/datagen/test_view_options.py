"""How `distractor`, `image_size` and `extra_cameras` are read."""

import numpy as np
import pytest

from pixelroll import datagen
from pixelroll.datagen.core import distraction
from pixelroll.datagen.envs import registry, stored
from pixelroll.datasets.metadata import env_json
from pixelroll.pipelines.api import kinds

WALKER = 'pixels-dm-walker-walk'


def config(**options):
    return registry.resolve_config(WALKER, **options)


@pytest.mark.parametrize(
    ('standard', 'spellings'),
    [
        ('none', ['None', 'camera=0', 'camera=0.0,color=-0,background=0']),
        ('easy', [' EASY ', 'camera=0.1,color=0.1,background=4']),
        ('hard', ['camera,color,background', 'background=all,color=0.3,camera=3e-1']),
        ('video_hard', ['video-hard', 'Video_Hard']),
        ('color_easy', ['colour_easy']),
        ('color=0.3', ['color', 'colour=.30', 'camera=0,color,']),
        ('camera=0.2,color=0.1,background', ['background, color = 0.10, camera=.2']),
        ('camera=1.0,background=12', ['background=012,camera=1']),
        ('My.module:Noise', [' My.module:Noise ']),
    ],
)
def test_spellings_of_one_distractor_are_one_setting(standard, spellings):
    for spelling in [standard, *spellings]:
        assert config(distractor=spelling).options() == config().options() | {'distractor': standard}


@pytest.mark.parametrize(
    ('value', 'message'),
    [
        ('', 'must be one of none, easy'),
        ('video_medium', 'The nearest are .*video_'),
        ('easy,background', 'must be one of'),
        ('camera=0,2', 'must be one of'),
        ('camera:0.2', 'such as camera=0.2'),
        ('camera=0.1,camera=0.2', 'lists camera twice'),
        ('camera=1.5', 'scale from 0 to 1'),
        ('color=nan', 'scale from 0 to 1'),
        ('color=hard', 'scale from 0 to 1'),
        ('color=', 'scale from 0 to 1'),
        ('background=0.3', 'count of up to 10,000 clips'),
        ('background=10001', 'count of up to 10,000 clips'),
        (['easy'], 'must be one of'),
    ],
)
@pytest.mark.parametrize('option', ['distractor', 'test_distractor'])
def test_a_bad_distractor_is_refused_by_its_options_name(option, value, message):
    with pytest.raises(datagen.UsageError, match=f'`{option}`.*{message}'):
        config(**{option: value})


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'distractor': 'fixed_easy', 'dynamic': True}, 'never changes within an episode'),
        ({'distractor': 'color_hard', 'dynamic': True}, 'never changes within an episode'),
        ({'distractor': 'video_easy', 'dynamic': True}, 'always plays'),
        ({'distractor': 'color', 'background_dir': 'clips'}, '`background_dir` has no effect'),
        ({'image_size': '128x8'}, 'Each side of `image_size` must be from 16'),
        ({'image_size': '128,96'}, 'WIDTHxHEIGHT'),
        ({'image_size': (96, 128)}, 'WIDTHxHEIGHT'),
        ({'extra_cameras': ['a/b', 'a-b']}, 'would both be stored as pixels_a_b'),
        ({'extra_cameras': [1.5]}, 'ids or names'),
        ({'extra_cameras': 1, 'obs_type': 'state'}, '`extra_cameras` needs'),
        ({'depth': True, 'obs_type': 'state'}, '`depth` needs'),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(datagen.UsageError, match=message):
        config(**options)


@pytest.mark.parametrize(
    'option', [{'depth': True}, {'extra_cameras': 1}, {'test_distractor': 'easy'}, {'image_size': '128x96'}]
)
def test_procgen_refuses_what_it_cannot_render(option):
    with pytest.raises(datagen.UsageError, match='does not apply to Procgen'):
        registry.resolve_config('procgen-starpilot-200-0', **option)


def test_spellings_of_cameras_are_one_setting():
    assert config(image_size='64X64') == config(image_size='64') == config(image_size=64)
    assert config(image_size=' 128 x 96').image_size == '128x96'
    assert config(image_size='128x96').frame_shape == (96, 128)
    for spelling in ('side, 01,1', ['side', 1], (np.int64(1), 'side')):
        assert config(extra_cameras=spelling).extra_cameras == ('1', 'side')
    assert config(extra_cameras=0).extra_cameras == ('0',)
    assert config(distractor='hard', test_distractor='camera,color,background') == config(distractor='hard')


def test_unused_new_options_leave_stored_digests_alone():
    assert not {'depth', 'extra_cameras', 'test_distractor'} & config().options().keys()


def test_each_split_keeps_only_the_settings_of_its_own_distractor():
    both = config(distractor='color', test_distractor='video_hard', dynamic=True, background_dir='clips', split='train')
    assert both.for_split('train') == config(distractor='color', dynamic=True, split='train')
    assert both.for_split('test') == config(distractor='video_hard', background_dir='clips', split='test')
    shared = config(distractor='easy', test_distractor='hard', background_dir='clips', split='train')
    assert shared.for_split('test') == config(distractor='hard', background_dir='clips', split='test')


def test_another_distractor_drops_the_stored_settings_that_it_does_not_take():
    source = config(distractor='hard', dynamic=True, distractor_version=1)
    assert stored.restore_config(source, distractor='color_hard') == config(distractor='color_hard')
    assert stored.restore_config(source, distractor='camera') == config(distractor='camera', dynamic=True)
    assert stored.restore_config(source, distractor='camera,color,background') == source


def test_a_test_distractor_leaves_the_training_splits_look_alone():
    source = config(distractor='hard', distractor_version=1, split='train')
    assert stored.rerender_config(source, test_distractor='video_hard').for_split('train') == source


def test_an_environment_refuses_a_test_distractor_that_it_would_not_show():
    with pytest.raises(datagen.UsageError, match='`test_distractor` is for a dataset'):
        datagen.make_env(WALKER, test_distractor='hard')


@pytest.mark.parametrize('option', ['distractor', 'test_distractor'])
def test_code_in_a_manifest_is_untrusted_however_it_is_spelled(option):
    assert env_json.from_stored({'env_name': WALKER, option: ' mine:make\n'})['untrusted'] == ['mine:make']


def test_several_distractors_split_at_commas_but_a_list_stays_whole():
    typed = ['color_hard,camera=0.2,background,mine:make', 'color']
    assert kinds.DISTRACTORS.from_typed('eval_distractor', typed) == [
        'color_hard', 'camera=0.2,background', 'mine:make', 'color',
    ]  # fmt: skip


def test_every_name_is_its_own_standard_spelling():
    assert [distraction.parse(name).name for name in distraction.NAMED] == list(distraction.NAMED)
