"""usage: pixelroll verify PATH [flags]

Checks every file and episode of the dataset at <save_dir>/<name>, and replays episodes in the simulator.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core.errors import require
from ...datasets.storage import store as stores
from ..operations import verification
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    define.string('replay', '3', 'How many episodes to replay, spread over the dataset, or all.')
    define.string('background_dir', None, 'The backgrounds that it was made with, if not the built-in ones.')
    define.strings('policy', 'A checkpoint that made it, so that its actions are drawn again and compared too.')


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    require(flags.replay == 'all' or flags.replay.isdecimal(), f'replay must be all or a count; got {flags.replay!r}.')
    store = stores.find(options.one_path(arguments, 'verify'))
    count = None if flags.replay == 'all' else int(flags.replay)
    verdict = verification.verify(store, count, flags.background_dir, flags.policy)
    print(f'{store.path} is sound: {verdict.episodes:,} episodes checked, {verdict.replayed:,} replayed.')
    for note in verdict.notes:
        print(note)
