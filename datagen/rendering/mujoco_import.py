"""Imports MuJoCo and dm_control without loading OpenGL. Every module that needs them takes them from here.

By default dm_control loads a GL driver on import, and Mesa crashes a process that has also loaded TensorFlow.
`gl_switch.py` decides whether a user's MUJOCO_GL is honoured. Both packages are typed Any, since they have no stubs.
"""

import importlib
import os
from typing import Any

from ..core import install
from . import gl_switch

install.require_control('The Control Suite')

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
