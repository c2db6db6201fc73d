"""usage: pixelroll import PATH [PATH ...] --name=NAME [flags]

Makes a dataset of another tool's files, and never changes those. It detects the format.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.config import EnvConfig
from ...datagen.errors import require
from ...datasets.exchange import detection, importing
from . import options
from .generate import summary

_ENV_OPTIONS = ('action_repeat', 'camera_id', 'distractor', 'distribution_mode')


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    options.define_output_flags(define, 'Required.')
    define.string('source_format', None, f'Where PATH holds several: one of {", ".join(detection.READERS)}.')
    define.boolean('keep_last_step', "In RLDS, an episode's last step is a real one, with no observation after it.")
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
        arguments, flags.source_format, flags.keep_last_step, env, options.output(flags, None)
    )
    origin = store.manifest.origin
    assert origin
    print(summary(store), f'Its source was in the format {origin.format}.', *origin.notes, sep='\n')
