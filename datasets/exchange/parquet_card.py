"""Writes the README.md of a Parquet export, which the Hub shows as the dataset's card."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from ..metadata import recipe
from ..metadata.manifest import EXPORT_FILE_NAME, Manifest
from ..metadata.schema import DECIMAL
from ..reading.reader import Dataset
from . import parquet_rows
from .parquet_listing import SplitFiles

# The Hub's size categories, by the number of rows that each stays below.
_SIZES = {10**3: 'n<1K', 10**4: '1K<n<10K', 10**5: '10K<n<100K', 10**6: '100K<n<1M', 10**7: '1M<n<10M'}
_SIZES |= {10**8: '10M<n<100M', 10**9: '100M<n<1B', 10**10: '1B<n<10B'}

_MEANINGS = {
    'episode_id': 'the episode, within its split',
    'step': 'the row within its episode, from 0 to T',
    'observation.pixels': 'the frame, unstacked, as a lossless PNG',
    'observation.segmentation': 'the label of each pixel',
    'observation.depth': "each pixel's depth, in metres",
    'observation.state': 'the state vector',
    'action': "the action taken on this row's observation",
    'reward': 'the reward that followed the action',
    'discount': '0 if the action ended the episode in a terminal state, and otherwise 1',
    'is_first': "the episode's first row",
    'is_last': "the episode's last row, which holds its final observation and no action",
    'is_terminal': 'the last row of an episode that terminated; false where a time limit cut it off',
    'log_prob': "the action's log-probability under the behaviour policy; NaN where it has no density",
    'physics': "the simulator's state",
    'metadata.final_observation_valid': "false if the last row's observation only stands in for a missing one",
    'metadata.policy': 'the behaviour policy',
    'metadata.seed': "the episode's own seed",
    'metadata.level_seed': "the episode's level",
    'metadata.source_dataset': 'the dataset that the episode was merged from',
    'metadata.source_episode_id': 'its id there',
}

_USAGE = """\
Replace `USER/REPO` with this repository's name, or with the path of a local copy.

```python
import datasets

steps = datasets.load_dataset('USER/REPO', split='{split}', streaming=True)
for row in steps:
    if not row['is_last']:
        print(row['episode_id'], row['action'], row['reward'])
```"""

_IMPORT = """\
To sample batches of transitions or sequences, convert the files back with pixelroll:

```sh
pixelroll import hf://datasets/USER/REPO --name={name}
```"""


def render(
    name: str, manifest: Manifest, splits: Mapping[str, Dataset], files: Sequence[SplitFiles], toml: str | None
) -> str:
    """Returns the card, as Markdown under a YAML header.

    Args:
        name: the dataset's title.
        manifest: the dataset's manifest.
        splits: the exported episodes, by split.
        files: the Parquet files of each split.
        toml: the dataset's recipe, if it has one.
    """
    rows = sum(dataset.num_steps + len(dataset) for dataset in splits.values())
    where = f' in {_code(manifest.env.env_name)}' if manifest.env else ''
    parts = [
        _header(name, files, rows),
        f'# {_code(name)}',
        f'Episodes for offline reinforcement learning{where}, exported by pixelroll.',
        _table(['split', 'episodes', 'steps', 'mean return', 'lowest', 'highest'], _statistics(splits)),
        '## Loading',
        _USAGE.format(split=files[0].split),
        *([_IMPORT.format(name=manifest.name)] if 'train' in splits else []),  # `import` needs a training split.
        '## Columns',
        'An episode of T steps has T+1 rows, in order. Its last row holds the final observation. That row is not a '
        'transition: its action and reward are 0, so leave it out wherever you use those.',
        *_missing_finals(splits),
        _table(['column', 'type', 'meaning'], _columns(manifest)),
        '## How it was made',
        *_origin(manifest, toml),
    ]
    return '\n\n'.join(parts) + '\n'


def _header(name: str, files: Sequence[SplitFiles], rows: int) -> str:
    """Returns the YAML that tells the Hub what the dataset is, and `load_dataset` where each split's files are."""
    size = next((category for bound, category in _SIZES.items() if rows < bound), '10B<n<100B')
    lines = [f'pretty_name: {json.dumps(name)}', 'task_categories:', '- reinforcement-learning']
    lines += ['tags:', '- offline-rl', '- pixelroll', 'size_categories:', f'- {size}']
    lines += ['configs:', '- config_name: default', '  data_files:']
    for each in files:
        lines += [f'  - split: {each.split}', f'    path: {each.pattern}']
    return '\n'.join(['---', *lines, '---'])


def _statistics(splits: Mapping[str, Dataset]) -> Iterator[list[str]]:
    for split, dataset in splits.items():
        returns = dataset.returns
        summary = (f'{value:,.2f}' for value in (returns.mean(), returns.min(), returns.max()))
        yield [split, f'{len(dataset):,}', f'{dataset.num_steps:,}', *summary]


def _missing_finals(splits: Mapping[str, Dataset]) -> Iterator[str]:
    """Yields a warning if some episodes' last rows hold no real observation, as in Procgen."""
    if count := sum(len(dataset.select(final_observation_valid=False)) for dataset in splits.values()):
        yield (
            f'**The final observation is missing in {count:,} of the episodes.** Their last row holds a placeholder, '
            'and their `metadata.final_observation_valid` is false. Do not predict it or bootstrap from it.'
        )


def _columns(manifest: Manifest) -> Iterator[list[str]]:
    schema = manifest.schema
    types = {'step': 'int', **dict.fromkeys(parquet_rows.FLAGS, 'bool')}
    for name, column in schema.columns.items():
        kind = 'image' if column.is_image else column.dtype
        types[parquet_rows.column_name(name)] = f'{kind} {list(column.shape)}' if column.shape else kind
    for name, kind in schema.metadata.items():
        types[parquet_rows.metadata_name(name)] = 'int as text, or empty' if kind == DECIMAL else kind
    meanings = _MEANINGS | {
        'n_step_return': f'the {manifest.n_step}-step return from this row, with gamma {manifest.discount}',
        'n_step_discount': 'the weight of the value that bootstraps that return',
    }
    for name in parquet_rows.arrow_schema(schema).names:
        default = "another camera's frame" if name.startswith('observation.pixels_') else ''
        yield [_code(name), types[name], meanings.get(name, default)]


def _origin(manifest: Manifest, toml: str | None) -> Iterator[str]:
    """Yields the paragraphs that say how the episodes were made."""
    if manifest.is_merged:
        yield 'Its episodes were merged from these datasets:'
        yield '\n'.join(f'- {_code(source.name)}: {_code(source.summary)}' for source in manifest.sources)
    if manifest.origin and manifest.origin.notes:
        yield _block('\n'.join(manifest.origin.notes), 'text')
    if manifest.mask_labels:
        yield f'The mask labels are, from 0: {", ".join(map(_code, manifest.mask_labels))}.'
    if toml:
        yield f'This is its `{recipe.FILE_NAME}`:'
        yield _block(toml, 'toml')
    yield f"`{EXPORT_FILE_NAME}` records every setting, the software's versions and each file's checksum."


def _table(head: list[str], rows: Iterator[list[str]]) -> str:
    return '\n'.join(f'| {" | ".join(cells)} |' for cells in (head, ['---'] * len(head), *rows))


def _fence(text: str, shortest: int) -> str:
    """Returns a run of backticks that is longer than any in `text`, so that nothing in the text can close it."""
    return '`' * max([shortest, *(len(run) + 1 for run in re.findall('`+', text))])


def _code(text: str) -> str:
    """Returns inline code that shows `text` on one line, and never as Markdown or HTML."""
    text = ' '.join(text.split())
    fence = _fence(text, 1)
    return f'{fence} {text} {fence}' if '`' in text or not text else f'{fence}{text}{fence}'


def _block(text: str, language: str) -> str:
    fence = _fence(text, 3)
    return f'{fence}{language}\n{text.rstrip()}\n{fence}'
