"""Hindsight learns from one-step returns unless the user asks for longer ones."""

import json

import pytest

from pixelroll.datagen.envs.registry import resolve_config
from pixelroll.policies.training.folder import RunFolder
from pixelroll.policies.training.run import Run

REACHER = resolve_config('dm-reacher-hard')


@pytest.mark.parametrize(
    ('changes', 'n_step'), [({}, 3), ({'hindsight': 'future'}, 1), ({'hindsight': 'future', 'n_step': 3}, 3)]
)
def test_the_default_and_the_command_that_repeats_it(changes, n_step):
    run = Run.resolve('sac', REACHER, changes=changes)
    assert run.settings.source.n_step == n_step
    words = [word.removeprefix('--set=') for word in run.command(10).split() if word.startswith('--set=')]
    assert Run.resolve('sac', REACHER, changes=dict(word.split('=') for word in words)) == run


def test_a_run_from_before_that_default_keeps_its_three_steps(tmp_path):
    stored = Run.resolve('sac', REACHER, changes={'hindsight': 'future', 'n_step': 3}).describe()
    del stored['settings']['pad_frames'], stored['env']['distractor_version']
    (tmp_path / 'run.json').write_text(json.dumps({'format_version': 1, **stored}))
    assert (
        RunFolder(tmp_path, Run.resolve('sac', REACHER, changes={'hindsight': 'future'})).run.settings.source.n_step
        == 3
    )
