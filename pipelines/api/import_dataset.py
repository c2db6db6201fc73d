"""`pipelines.import_dataset`: makes a dataset of another tool's files."""

from ...datagen.core.errors import require
from ...datagen.envs import registry
from ...datasets.exchange import detection, importing
from ...datasets.exchange.hints import Hints
from . import rebuilding
from .dataset_result import DatasetResult
from .function import public
from .kinds import BOOLEAN, INTEGER, NAMES, PATHS, TEXT
from .options import Option, Options
from .shared import EnvOptions, OutputOptions, RecipeOptions


class _Hints(Options):
    TITLE = 'What the files leave open'

    alignment = Option(
        TEXT,
        None,
        'How the rows of an .npz or of RLDS align observations, actions and rewards: dreamer, dreamerv3 or rlds.',
    )
    autoreset = Option(
        TEXT, None, 'How the environment reset itself, where nobody called reset: none, same_step or next_step.'
    )
    episode_end = Option(TEXT, None, 'How episodes ended, where the source does not say: terminated or truncated.')
    keep_last_step = Option(
        BOOLEAN,
        None,
        "Whether the step marked as an episode's last holds a real action and reward.",
        'as the data shows',
    )
    skip_observations = Option(NAMES, None, "Observations to leave out, by the source's names.")
    splits = Option(NAMES, None, "In RLDS, the source's training split, and optionally its test split.")
    time_limit = Option(
        INTEGER, None, 'In a table of transitions that marks no timeouts, the steps of a whole episode.'
    )
    zero_final = Option(TEXT, None, 'What a final observation of all zeros is: real or missing.')


class _Environment(Options):
    TITLE = 'Where the episodes were collected'

    env_name = EnvOptions.env_name.with_default('unknown, so that no policy can be evaluated on the dataset')
    action_repeat = EnvOptions.action_repeat.with_default("the domain's")
    camera_id = EnvOptions.camera_id.with_default("the domain's")
    distractor = EnvOptions.distractor
    distribution_mode = EnvOptions.distribution_mode


class ImportOptions(RecipeOptions, OutputOptions, _Hints, _Environment):
    """The arguments of `import_dataset`."""

    paths = Option(PATHS, (), "The other tool's files or folders.", positional=True)
    source_format = Option(
        TEXT, None, f'The format to read, where the files have several: {", ".join(detection.READERS)}.', 'detected'
    )


@public
def import_dataset(options: ImportOptions) -> DatasetResult:
    """Makes a dataset of another tool's files. It detects their format, and never changes them.

    Returns:
        The new dataset's `path` and counts, with `notes` on what the source lacks.

    Raises:
        UsageError: the files are ambiguous. The message names the argument that settles it.
    """
    env_options = options.pick(_Environment.declared())
    env_name = env_options.pop('env_name', None)
    require(env_name or not env_options, f'`{min(env_options, default="")}` describes an environment; add `env_name`.')
    env = registry.resolve_config(env_name, **env_options) if env_name else None
    hints = options.pick(_Hints.declared())
    hints |= {name: tuple(value) for name, value in hints.items() if isinstance(value, list)}
    store = importing.import_files(
        options.paths, options.source_format, Hints(**hints), env, options.output(), 'action_repeat' in env_options,
        check=rebuilding.checker(options),
    )  # fmt: skip
    return DatasetResult.of(store)
