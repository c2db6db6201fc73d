"""Finds the parts of a MuJoCo model that distractors change, by the names that the Control Suite gives them."""

from typing import Any

from ..rendering.mujoco_import import mujoco

FLOOR = 'grid'  # The floor's material, and its texture.
AGENT = 'self'  # The agent's material.
SKY = 'skybox'  # The sky's texture.

_KINDS = {'material': mujoco.mjtObj.mjOBJ_MATERIAL, 'texture': mujoco.mjtObj.mjOBJ_TEXTURE}


def find_id(model: Any, kind: str, name: str) -> int | None:
    """Returns the id of the 'material' or the 'texture' of that name in a dm_control model, or None if it has none."""
    found = mujoco.mj_name2id(model.ptr, _KINDS[kind], name)
    return None if found < 0 else found
