"""Imports MuJoCo and dm_control without OpenGL. Every module that needs them takes them from here.

Left to itself dm_control loads a GL driver on import, and Mesa crashes a process that also holds TensorFlow.
gl_switch.py says when a user's MUJOCO_GL holds. Both packages are typed Any, since they have no stubs.
"""

import importlib
import os
from typing import Any

from . import gl_switch

_chosen = os.environ.get('MUJOCO_GL')
if _chosen is None or not gl_switch.allowed:
    os.environ['MUJOCO_GL'] = 'disable'
try:
    mujoco: Any = importlib.import_module('mujoco')
    dm_mujoco: Any = importlib.import_module('dm_control.mujoco')
finally:
    if _chosen is None:  # Child processes choose for themselves.
        del os.environ['MUJOCO_GL']
    else:
        os.environ['MUJOCO_GL'] = _chosen
