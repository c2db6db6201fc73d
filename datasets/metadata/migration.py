"""Brings the JSON of an older format version up to date as it is read.

Format version 2 changed three things:

- The colour distractor clips its range before it samples.
- The last RLDS step of a truncated episode has a discount of 1. `upgrade.py` rewrites stored TFRecord shards for that.
- TFRecord shards compress depth maps. In version 1, only imported or written episodes had any.
"""

from typing import Any

from . import env_json


def manifest_from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a version 1 manifest as version 2 has them. Malformed parts are left for the decoder."""
    match fields:
        case {'schema': {'columns': {'observation/depth': _}} as schema}:
            fields = fields | {'schema': {**schema, 'raw_depth': True}}
    return env_json.map_envs(fields, env_from_version_1)


def env_from_version_1(env: dict[str, Any]) -> dict[str, Any]:
    """Returns the stored fields of an `EnvConfig`, with the settings that reproduce what version 1 rendered."""
    return {'distractor_version': 1} | env
