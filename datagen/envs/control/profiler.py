"""Turns off MuJoCo's profiler, whose readings of the clock take a tenth of a walker's physics."""

import ctypes

from ...rendering import gl_switch
from ...rendering.mujoco_import import mujoco


def turn_off() -> None:
    """Stops MuJoCo from filling `mjData.timer`. That affects a whole process, so a user's program is left alone."""
    if not gl_switch.allowed:  # Python's `set_mjcb_time(None)` leaves this C variable set.
        ctypes.c_void_p.in_dll(ctypes.CDLL(mujoco._functions.__file__), 'mjcb_time').value = None
