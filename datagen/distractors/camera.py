"""The camera distractor: it moves and rolls the camera of a MuJoCo scene.

It runs at every simulator step, so it uses plain floats: numpy is slower on triples.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..rendering.distractor import Camera, Overrides
from ..rendering.mujoco_import import mujoco

Vector = tuple[float, float, float]
_ORIGIN = (0.0, 0.0, 0.0)
_STEEP = 0.95  # Past this sine of its pitch a camera has no stable horizon.


class Spherical(NamedTuple):
    """A point in spherical coordinates. `polar` is its angle from the vertical."""

    radius: float
    azimuth: float
    polar: float


class CameraDistractor:
    """Keeps the camera on a patch of a spherical shell, aimed where the task's own camera looks.

    A camera that is fixed in the world orbits the origin. Any other orbits the agent's centre of mass.

    Args:
        scale: Distracting Control's difficulty, from 0 to 1. It sets the size of the patch, the roll and the speeds.
        upper_quadrant: keep the camera above the ground and in front of the agent.
        from_rest: measure the task's own camera in the model's rest pose, and not in the episode's first state. The
            same random numbers then give the same camera in every episode.

    Attributes:
        position: where the camera is now, around the point that it orbits.
        roll: its rotation about the line of sight, in radians.
    """

    def __init__(self, scale: float, upper_quadrant: bool, from_rest: bool = False) -> None:
        self._scale = scale
        self._from_rest = from_rest
        self._upper_quadrant = upper_quadrant
        self._max_roll = math.pi / 2 * scale
        self._spin_std = math.pi * scale / 300
        self._max_spin = math.pi * scale / 50

    def reset(self, physics: Any, camera: Camera, rng: np.random.Generator) -> None:
        """Samples a position and a roll within their limits, and a velocity for each."""
        self._measure_camera(_at_rest(physics) if self._from_rest else physics, camera.id)
        self._own_position = physics.data.cam_xpos[camera.id]  # These three are MuJoCo's live arrays.
        self._own_orientation = physics.data.cam_xmat[camera.id]
        self._center_of_mass = physics.data.subtree_com[1]
        self._low, self._high = _limits(self._home, self._scale, self._upper_quadrant)
        self._speed_std = 0.1 * self._scale * self._home.radius / 4
        self._max_speed = 0.4 * self._scale * self._home.radius / 4
        self._rng = rng
        self.position = Spherical(*rng.uniform(self._low, self._high).tolist())
        self.roll = rng.uniform(-self._max_roll, self._max_roll)
        self._velocity = _scale(_unit(rng.standard_normal(3).tolist()), rng.uniform(0, self._max_speed))
        self._spin = rng.uniform(-self._max_spin, self._max_spin)

    def advance(self, simulator_steps: int) -> None:
        """Takes one step of a random walk in velocity and spin for each simulator step, within the limits."""
        low = self._low
        high = self._high
        for *push, twist in self._rng.standard_normal((simulator_steps, 4)).tolist():
            velocity = _add(self._velocity, _scale(push, self._speed_std))
            speed = math.hypot(*velocity)
            if speed > self._max_speed:
                velocity = _scale(velocity, self._max_speed / speed)
            before = _cartesian(self.position)
            radius, azimuth, polar = _spherical(_add(before, velocity), near=self._home.azimuth)
            if low.polar < 0 and abs(azimuth - self._home.azimuth) > math.pi / 2:  # The camera has crossed the pole.
                azimuth -= math.copysign(math.pi, azimuth - self._home.azimuth)
                polar = -polar
            self.position = Spherical(
                _clip(radius, low.radius, high.radius),
                _clip(azimuth, low.azimuth, high.azimuth),
                _clip(polar, low.polar, high.polar),
            )
            self._velocity = _subtract(_cartesian(self.position), before)  # A limit absorbs the push into it.

            spin = _clip(self._spin + twist * self._spin_std, -self._max_spin, self._max_spin)
            roll = _clip(self.roll + spin, -self._max_roll, self._max_roll)
            self._spin = roll - self.roll
            self.roll = roll

    def overrides(self) -> Overrides:
        """Returns the camera's pose, given where the task's own camera is now."""
        own_position = self._own_position.tolist()
        own_matrix = self._own_orientation.tolist()
        own_right = own_matrix[0::3]
        own_back = own_matrix[2::3]
        anchor = self._anchor()
        home = self._home
        # This differs from home on a camera that rides a limb.
        now = _spherical(_subtract(own_position, anchor), near=home.azimuth)
        offset = Spherical(
            now.radius * self.position.radius / home.radius,
            now.azimuth + self.position.azimuth - home.azimuth,
            now.polar + self.position.polar - home.polar,
        )
        position = _add(anchor, _cartesian(offset))
        target = _subtract(own_position, _scale(own_back, self._reach))
        back = _unit(_subtract(position, target))
        unrolled_right = _unit(_cross((0.0, 0.0, 1.0), back)) if self._level else _carried(own_right, own_back, back)
        unrolled_up = _cross(back, unrolled_right)
        cos = math.cos(self.roll)
        sin = math.sin(self.roll)
        right = _add(_scale(unrolled_right, cos), _scale(unrolled_up, sin))
        up = _subtract(_scale(unrolled_up, cos), _scale(unrolled_right, sin))
        rotation = (right[0], up[0], back[0], right[1], up[1], back[1], right[2], up[2], back[2])
        return Overrides(camera_pose=(position, rotation))

    def _measure_camera(self, physics: Any, camera_id: int) -> None:
        """Notes how the task's own camera is mounted, and where it is around the point that it orbits."""
        position = physics.data.cam_xpos[camera_id].tolist()
        center_of_mass = physics.data.subtree_com[1].tolist()
        rigid = physics.model.cam_mode[camera_id] == 0
        in_world = physics.model.cam_bodyid[camera_id] == 0
        self._fixed = rigid and in_world
        self._reach = math.dist(position, center_of_mass)
        right_height, _, back_height = physics.data.cam_xmat[camera_id][6:]
        self._level = (in_world or not rigid) and abs(right_height) < 1e-3 and abs(back_height) < _STEEP
        self._home = _spherical(_subtract(position, _ORIGIN if self._fixed else center_of_mass), near=-math.pi / 2)

    def _anchor(self) -> Any:
        """Returns the point that the camera orbits."""
        return _ORIGIN if self._fixed else self._center_of_mass.tolist()


def _at_rest(physics: Any) -> Any:
    """Returns a copy of the simulator in the model's rest pose."""
    rest = physics.copy(share_model=True)
    mujoco.mj_resetData(rest.model.ptr, rest.data.ptr)
    for place in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
        place(rest.model.ptr, rest.data.ptr)
    return rest


def _limits(home: Spherical, scale: float, upper_quadrant: bool) -> tuple[Spherical, Spherical]:
    """Returns the lowest and the highest value of each coordinate that the camera may take."""
    swing = math.pi / 2 * scale
    azimuth = (home.azimuth - swing, home.azimuth + swing)
    polar = (home.polar - swing, home.polar + swing)
    if upper_quadrant:
        azimuth = _overlap(azimuth, (-math.pi, 0.0))
        polar = _overlap(polar, (0.0, math.pi / 2))
    radius = (home.radius * (1 - 0.5 * scale), home.radius * (1 + 1.5 * scale))
    return Spherical(radius[0], azimuth[0], polar[0]), Spherical(radius[1], azimuth[1], polar[1])


def _overlap(span: tuple[float, float], allowed: tuple[float, float]) -> tuple[float, float]:
    """Returns the part of `span` that is allowed, or all of it if none is, as for a camera behind the agent."""
    low = max(span[0], allowed[0])
    high = min(span[1], allowed[1])
    return (low, high) if low < high else span


def _spherical(point: Vector, near: float) -> Spherical:
    """Converts from Cartesian. The azimuth is within half a turn of `near`, and equal to it on the vertical axis."""
    x, y, z = point
    across = math.hypot(x, y)
    azimuth = near + math.remainder(math.atan2(y, x) - near, math.tau) if across > 1e-9 else near
    return Spherical(math.hypot(across, z), azimuth, math.atan2(across, z))


def _cartesian(point: Spherical) -> Vector:
    across = point.radius * math.sin(point.polar)
    return across * math.cos(point.azimuth), across * math.sin(point.azimuth), point.radius * math.cos(point.polar)


def _carried(vector: Any, start: Any, end: Vector) -> Vector:
    """Returns `vector`, which is perpendicular to `start`, after the shortest rotation from `start` to `end`."""
    return _subtract(vector, _scale(_add(start, end), _dot(vector, end) / (1 + _dot(start, end))))


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def _add(a: Any, b: Any) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def _subtract(a: Any, b: Any) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def _scale(a: Any, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


def _dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _unit(a: Any) -> Vector:
    return _scale(a, 1 / math.hypot(*a))
