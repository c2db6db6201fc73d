"""Takes cheap snapshots of a simulator, to find out whether a user's distractor has changed it."""

from typing import Any

import numpy as np

_MUJOCO_INPUTS = ('qpos', 'qvel', 'act', 'ctrl', 'qfrc_applied', 'xfrc_applied', 'mocap_pos', 'mocap_quat')
_MUJOCO_ASSETS = ('tex_', 'mesh_', 'skin_', 'bvh_', 'hfield_data')  # These can take megabytes.
_ASSET_SAMPLES = 4096


class PhysicsWatch:
    """Reads what decides a simulator's future, within one episode.

    In MuJoCo that is the state, the applied forces, the options and the model, of whose textures and meshes it reads
    a sample. In any other simulator it is the result of `get_state`, and the attributes that are numbers.

    Args:
        physics: the simulator, as a distractor receives it.
    """

    def __init__(self, physics: Any) -> None:
        self._physics = physics
        self._settings: Any = physics
        self._arrays: dict[str, np.ndarray] = {}
        model: Any = getattr(physics, 'model', None)
        if hasattr(model, 'opt') and hasattr(model, 'body_mass'):
            model = getattr(model, 'ptr', model)  # dm_control wraps MuJoCo's own model.
            self._settings = model.opt
            arrays = _members(model, np.ndarray) | _members(model.opt, np.ndarray)
            arrays |= {name: getattr(physics.data, name) for name in _MUJOCO_INPUTS}
            self._arrays = {
                name: _sample(each) if name.startswith(_MUJOCO_ASSETS) else each
                for name, each in arrays.items()
                if each.size
            }
            self._number_names = list(_members(model.opt, int, float))
        else:
            attributes = getattr(physics, '__dict__', {})
            self._number_names = [name for name, value in attributes.items() if isinstance(value, int | float)]
        self._usual_arrays = [
            each
            for name, each in self._arrays.items()
            if (each.dtype == np.float64 or name.endswith('rgba')) and not name.startswith(_MUJOCO_ASSETS)
        ]

    def snapshot(self, thorough: bool) -> tuple[bytes, ...]:
        """Returns a value that stays equal while the simulator is unchanged.

        Args:
            thorough: also read the model's integers, lights and assets, which are most of its arrays.
        """
        numbers = [getattr(self._settings, name) for name in self._number_names]
        state = self._physics.get_state() if hasattr(self._physics, 'get_state') else ()
        arrays = self._arrays.values() if thorough else self._usual_arrays
        return np.array(numbers).tobytes(), np.array(state).tobytes(), *map(np.ndarray.tobytes, arrays)


def _sample(asset: np.ndarray) -> np.ndarray:
    """Returns a view of evenly spaced values of a large array: enough to notice that a picture has been replaced."""
    return asset.reshape(-1)[:: asset.size // _ASSET_SAMPLES + 1]


def _members(struct: Any, *kinds: type) -> dict[str, Any]:
    """Returns the public fields of a MuJoCo struct that have one of the given types."""
    fields = {name: getattr(struct, name) for name in dir(struct) if not name.startswith('_')}
    return {name: value for name, value in fields.items() if isinstance(value, kinds)}
