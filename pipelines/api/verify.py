"""`pipelines.verify`: checks a dataset's files, and replays its episodes."""

import dataclasses
from typing import Any, Literal

from ...datagen.core.errors import require
from ...datasets.storage import store as stores
from ..operations import verification
from .function import public
from .kinds import INTEGER, PATH, POLICIES, TEXT, Kind
from .options import Option, Options
from .shared import CodeOptions, DatasetOptions

_COUNT_OR_ALL = Kind[Any](
    int | Literal['all'],
    'a count or all',
    convert=lambda value: value if isinstance(value, str) and value == 'all' else INTEGER.convert(value),
    parse=lambda text: text if text == 'all' else INTEGER.parse(text),
)


class _Replay(Options):
    replay = Option(_COUNT_OR_ALL, 3, 'How many episodes to replay, spread over the dataset, or all.')
    background_dir = Option(PATH, None, 'The backgrounds that the dataset was made with, if not the built-in ones.')
    policy = Option(POLICIES, None, 'Policies that made the dataset. Their actions are sampled again and compared too.')


class _Code(CodeOptions):
    TITLE = CodeOptions.TITLE

    test_distractor = Option(
        TEXT, None, 'The distractor of your own that the test split was made with, as module:factory.'
    )


class VerifyOptions(DatasetOptions, _Replay, _Code):
    """The arguments of `verify`."""


@dataclasses.dataclass(frozen=True)
class VerificationResult:
    """What was checked in a dataset that has no mismatch.

    Attributes:
        num_episodes: episodes whose files and contents were checked.
        num_replayed: episodes that were also replayed in the simulator.
        notes: what could not be checked.
    """

    path: str
    num_episodes: int
    num_replayed: int
    notes: tuple[str, ...]


@public
def verify(options: VerifyOptions) -> VerificationResult:
    """Checks every file and episode of a dataset, and replays some episodes in the simulator.

    Returns:
        How many episodes were checked and replayed, with `notes` on what could not be checked.

    Raises:
        DataError: at the first mismatch, naming its shard, episode and step.
    """
    count = None if options.replay == 'all' else options.replay
    require(count is None or count >= 0, f'`replay` must be all or a count; got {count}.')
    store = stores.find(options.path)
    report = verification.verify(
        store,
        count,
        options.background_dir,
        options.policy or (),
        env_name=options.env_name,
        distractor=options.distractor,
        test_distractor=options.test_distractor,
    )
    return VerificationResult(store.path, report.episodes, report.replayed, tuple(report.notes))
