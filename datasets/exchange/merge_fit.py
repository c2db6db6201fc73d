"""Decides whether datasets can be merged: a dataset has one environment, one set of arrays and one kind of return."""

from collections.abc import Callable, Mapping
from typing import Any

from ...datagen.core import changes
from ...datagen.core.errors import UsageError
from ..metadata.manifest import Manifest
from ..metadata.schema import DECIMAL, Schema
from ..metadata.source import SOURCE_METADATA

_RERENDER = '`pixelroll rerender` can give one the frames, task or software versions of the other.'
_KEEP_APART = 'Keep them as separate datasets.'
_RECOMPUTE = 'Give the merge its own value of each, and the n-step fields are computed again.'
_REWRITE = 'To merge them all the same, store one again with `datasets.write`, with the fields of the other.'


def require_fit(manifests: Mapping[str, Manifest], n_step_given: bool, discount_given: bool) -> None:
    """Raises UsageError, naming the fields that differ, unless the datasets' episodes can share one dataset.

    Args:
        manifests: each dataset's manifest, by its path.
        n_step_given: the caller chose the n of the n-step returns, so the datasets' own may differ.
        discount_given: the caller chose their gamma, likewise.
    """
    can_rerender = all('physics' in each.schema.columns and each.replayable for each in manifests.values())
    remedy = _RERENDER if can_rerender else _KEEP_APART
    one_domain = len(set(map(_domain, manifests.values()))) == 1
    _require_same(manifests, _task, remedy if one_domain else _KEEP_APART)
    _require_same(manifests, lambda each: {'action_repeat': each.env and each.env.action_repeat}, _KEEP_APART)
    _require_same(manifests, _env_options, remedy)
    _require_same({path: each for path, each in manifests.items() if each.provenance}, _software, remedy)
    _require_same(manifests, _fields, _REWRITE)
    _require_same({path: each for path, each in manifests.items() if num_actions(each)}, _actions, _REWRITE)

    def n_step_settings(manifest: Manifest) -> dict[str, Any]:
        return {
            'n_step_returns': None if n_step_given else manifest.n_step,
            'discount': None if discount_given else manifest.discount,
        }

    _require_same(manifests, n_step_settings, _RECOMPUTE)


def merged_schema(manifests: Mapping[str, Manifest]) -> Schema:
    """Returns the schema of the merge of datasets that fit together."""
    schemas = [manifest.schema for manifest in manifests.values()]
    wide = {name: kind for schema in schemas for name, kind in schema.metadata.items() if kind == DECIMAL}
    metadata = schemas[0].metadata | wide | SOURCE_METADATA
    return Schema(schemas[0].columns, dict(sorted(metadata.items())))


def num_actions(manifest: Manifest) -> int | None:
    """Returns the number of discrete actions that an imported dataset's source declared, if it did."""
    return manifest.origin.num_actions if manifest.origin else None


def _require_same(
    manifests: Mapping[str, Manifest], fields_of: Callable[[Manifest], dict[str, Any]], remedy: str
) -> None:
    """Raises UsageError if `fields_of` gives any dataset other values than it gives the first."""
    paths = list(manifests)
    for path in paths[1:]:
        first = manifests[paths[0]]
        other = manifests[path]
        found = changes.diff(fields_of(first), fields_of(other))
        if found and fields_of is _task:  # Users know a task by its environment's name.
            found = changes.diff(_env_name(first), _env_name(other)) or found
        if found:
            listed = '; '.join(f'{each.name} ({_shown(each.stored)} and {_shown(each.wanted)})' for each in found)
            raise UsageError(f'{paths[0]} and {path} cannot be merged, because they differ in {listed}. {remedy}')


def _shown(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ','.join(map(str, value)) or 'none'
    return 'none' if value is None else str(value)


def _env_name(manifest: Manifest) -> dict[str, Any]:
    return {'env_name': manifest.env and manifest.env.env_name}


def _task(manifest: Manifest) -> dict[str, Any]:
    """Returns what identifies the task. A built-in task has several names, which only set the defaults of options."""
    env = manifest.env
    if env is None or ':' in env.env_name:
        return _env_name(manifest)
    return {'suite': env.task.suite, 'task': env.task.key, 'levels': env.task.levels}


def _domain(manifest: Manifest) -> str | None:
    """Returns the domain within which `rerender` can relabel the episodes. A user's environment counts as its own."""
    env = manifest.env
    return env and (env.env_name if ':' in env.env_name else env.task.domain)


def _env_options(manifest: Manifest) -> dict[str, Any]:
    """Returns the settings that decide what the stored steps and frames mean."""
    if manifest.env is None:
        return {}
    options = manifest.env.options()
    # Frames are stored unstacked, so `frame_stack` only says what the behaviour policy saw.
    del options['env_name'], options['frame_stack']
    # None and 'train' differ only in which clips of a folder they show, and `_software` compares those.
    return options | {'split': options['split'] or 'train'}


def _software(manifest: Manifest) -> dict[str, Any]:
    """Returns the versions and inputs that define the episodes, which are those that a resumed run must match."""
    made = manifest.provenance
    assert made
    backgrounds = made.backgrounds
    return {
        'rollout version': made.rollout_version,
        'ray caster version': made.raycaster_version,
        'backgrounds': backgrounds and f'{backgrounds.clips} clips, {backgrounds.digest[:12]}',
        **manifest.held_out_clips(),
        'distractor source': made.distractor_source,
        **made.simulators,
    }


def _fields(manifest: Manifest) -> dict[str, Any]:
    """Returns the type of every array and metadata value that an episode has, and the meaning of its masks."""
    schema = manifest.schema
    fields: dict[str, Any] = {name: f'{column.dtype}{list(column.shape)}' for name, column in schema.columns.items()}
    for name, kind in schema.metadata.items():
        if name not in SOURCE_METADATA:
            fields[f'metadata[{name!r}]'] = 'int' if kind == DECIMAL else kind
    return fields | {'mask_labels': list(manifest.mask_labels)}


def _actions(manifest: Manifest) -> dict[str, Any]:
    return {'the number of actions': num_actions(manifest)}
