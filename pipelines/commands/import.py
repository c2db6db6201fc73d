"""usage: pixelroll import PATH [PATH ...] --name=NAME [flags]

Makes a dataset of another tool's files, and never changes those. It detects the format.
"""

import dataclasses
from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datasets.card import markup
from ...datasets.exchange import detection, importing
from ...datasets.exchange.hints import Hints
from . import options
from .generate import summary

_ENV_OPTIONS = ('action_repeat', 'camera_id', 'distractor', 'distribution_mode')


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    options.define_output_flags(define, 'Required.')
    define.string('source_format', None, f'Where PATH holds several: one of {", ".join(detection.READERS)}.')
    define.string(
        'alignment', None, 'In an .npz, whose order of observation, action and reward: dreamer, dreamerv3 or rlds.'
    )
    define.string('autoreset', None, 'In Minari, how the environment reset itself: none, same_step or next_step.')
    define.string('episode_end', None, 'Where the source does not say how episodes ended: terminated or truncated.')
    define.boolean(
        'keep_last_step',
        'In RLDS, every last step is a real one; --nokeep_last_step: none is. Default: as the data shows.',
    )
    define.string('skip_observations', None, "Observations to leave out, by the source's names, with commas between.")
    define.string('splits', None, "In RLDS, the source's training split, and after a comma its test split.")
    define.integer('time_limit', None, 'In D4RL files that mark no timeouts, the steps of a whole episode.')
    define.string('zero_final', None, 'In RLDS and TF-Agents, a final observation of all zeros is: real or missing.')
    define.string('env_name', None, 'Where the episodes were played, so that policies can be evaluated there.')
    define.integer('action_repeat', None, "Of that environment, if not the domain's default.")
    define.integer('camera_id', None, 'Of that environment, if not the default.')
    define.string('distractor', None, 'Of that environment: none, easy, medium or hard.')
    define.string('distribution_mode', None, "Of that environment: Procgen's difficulty, if not easy.")


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    require(arguments, 'Give a file or a folder, as in `pixelroll import episodes/ --name=walker`.')
    given = {name: flags[name].value for name in _ENV_OPTIONS if flags[name].present}
    require(flags.env_name or not given, f'{min(given, default="")} describes an environment; add --env_name.')
    env = EnvConfig.resolve(flags.env_name, **given) if flags.env_name else None
    store = importing.import_files(
        arguments, flags.source_format, _hints(flags), env, options.output(flags, None), 'action_repeat' in given
    )
    origin = store.manifest.origin
    assert origin
    lines = [summary(store), f'Its source was in the format {origin.format}.', *origin.notes]
    print(markup.printable('\n'.join(lines)))


def _hints(flags: absl_flags.FlagValues) -> Hints:
    given = {field.name: flags[field.name].value for field in dataclasses.fields(Hints) if flags[field.name].present}
    for name in given.keys() & {'skip_observations', 'splits'}:
        given[name] = tuple(part.strip() for part in str(given[name]).split(','))
    return Hints(**given)
