"""The environment spec of a Minari export, which Minari's `recover_environment` opens."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...datagen.core.errors import require
from ...datagen.envs import gym_specs
from ...datagen.envs.gym_opening import make_gym_env
from ..metadata.manifest import Manifest

if TYPE_CHECKING:
    from ...datagen.envs.gym_adapter import GymEnv

# Minari datasets store this name, so it must go on working in every later release.
_ASKING_ENTRY_POINT = 'pixelroll.datasets.exchange.minari_env:recover'


def spec_json(manifest: Manifest, split: str) -> str | None:
    """Returns the JSON of a Gymnasium `EnvSpec` for one split's environment, or None if the dataset records none.

    The environment's observations are those of the exported episodes, so its frames are not stacked. The spec passes
    on no name of a user's code, since opening it would then run what the dataset chose. The caller must give that name.
    It holds nothing but the environment's settings, because Minari combines only datasets with equal specs.
    """
    if manifest.env is None:
        return None
    config = manifest.env.for_split(split)
    keys = list(manifest.schema.observations)
    arguments = config.options() | {'frame_stack': 1, 'keys': keys if len(keys) > 1 else keys[0]}
    needs: dict[str, str | None] = {option: arguments.pop(option) for option in config.user_code}
    backgrounds = manifest.provenance and manifest.provenance.backgrounds
    if config.has_backgrounds and backgrounds and backgrounds.source != 'procedural':
        needs['background_dir'] = None  # A dataset holds no paths.
    spec = {
        'id': gym_specs.env_id(config),
        'entry_point': _ASKING_ENTRY_POINT if needs else gym_specs.ENTRY_POINT,
        'nondeterministic': not config.task.reproducible,
        'kwargs': arguments | {'needs': needs} if needs else arguments,
        'additional_wrappers': [],
    }
    return json.dumps(spec)


def recover(needs: Mapping[str, str | None], **arguments: Any) -> 'GymEnv':
    """Returns `make_gym_env(**arguments)`, once the caller has given every argument that the export left out.

    Args:
        needs: those arguments by name, each with the value that the dataset was made with, or None for a path.

    Raises:
        UsageError: one of them is missing.
    """
    missing = [
        f'`{option}`' if value is None else f'`{option}={value!r}`'
        for option, value in needs.items()
        if arguments.get(option) is None
    ]
    require(
        not missing,
        'This dataset was made with code or backgrounds from outside pixelroll, and opening a dataset never runs the '
        f'code that it names. If you have them and trust them, pass {" and ".join(missing)} to recover_environment.',
    )
    return make_gym_env(**arguments)


vars(recover).update(vars(make_gym_env))  # The render modes, which Gymnasium reads from an entry point.
