"""Imports MuJoCo and dm_control without OpenGL. Every module that needs them takes them from here.

Left to itself dm_control loads a GL driver on import, and Mesa crashes a process that also holds TensorFlow.
A MUJOCO_GL that the user has set is respected. Both packages are typed Any, since their bindings have no stubs.
"""

import importlib
import os
from typing import Any

_unset = 'MUJOCO_GL' not in os.environ
if _unset:
    os.environ['MUJOCO_GL'] = 'disable'
try:
    mujoco: Any = importlib.import_module('mujoco')
    dm_mujoco: Any = importlib.import_module('dm_control.mujoco')
finally:
    if _unset:
        del os.environ['MUJOCO_GL']  # Child processes choose for themselves.
