"""Brings the JSON of an older format version up to date as it is read.

Format version 2 changed two things. The colour distractor clips its range before it samples, and the last RLDS step of
a truncated episode has a discount of 1. `upgrade.py` rewrites stored TFRecord shards for the second.
"""

from typing import Any


def manifest_from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a version 1 manifest as version 2 has them. Malformed parts are left for the decoder."""
    fields = _with_current_env(fields)
    if isinstance(fields.get('origin'), dict):
        fields = fields | {'origin': _with_current_env(fields['origin'])}
    return fields


def env_from_version_1(env: dict[str, Any]) -> dict[str, Any]:
    """Returns the stored fields of an `EnvConfig`, with the settings that reproduce what version 1 rendered."""
    return {'distractor_version': 1} | env


def _with_current_env(fields: dict[str, Any]) -> dict[str, Any]:
    env = fields.get('env')
    return fields | {'env': env_from_version_1(env)} if isinstance(env, dict) else fields
