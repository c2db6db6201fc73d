"""Moves and rolls the camera. It runs at every simulator step, so it uses plain floats: numpy is slower on triples."""

import math
from typing import Any, NamedTuple

import numpy as np

Vector = tuple[float, float, float]
_STEEP = 0.95  # Past this sine of its pitch a camera has no stable horizon.


class Spherical(NamedTuple):
    radius: float
    azimuth: float
    polar: float


class CameraDistractor:
    """Keeps the camera on a patch of a spherical shell, aimed where the task's own camera looks.

    A camera fixed in the world orbits the origin. Any other orbits the agent's centre of mass.
    """

    def __init__(
        self, physics: Any, camera_id: int, scale: float, rng: np.random.Generator, upper_quadrant: bool
    ) -> None:
        model, data = physics.model, physics.data
        self._own_position, self._own_orientation = data.cam_xpos[camera_id], data.cam_xmat[camera_id]
        self._center_of_mass = data.subtree_com[1]
        rigid, in_world = model.cam_mode[camera_id] == 0, model.cam_bodyid[camera_id] == 0
        self._fixed = rigid and in_world
        self._reach = math.dist(self._own_position, self._center_of_mass)
        right_height, _, back_height = self._own_orientation[6:]
        self._level = (in_world or not rigid) and abs(right_height) < 1e-3 and abs(back_height) < _STEEP
        self._home = _spherical(_subtract(self._own_position.tolist(), self._anchor()), near=-math.pi / 2)
        self._low, self._high = _limits(self._home, scale, upper_quadrant)
        self._rng = rng

        self.place = Spherical(*rng.uniform(self._low, self._high).tolist())
        self._max_roll = math.pi / 2 * scale
        self.roll = rng.uniform(-self._max_roll, self._max_roll)
        self._speed_std, self._max_speed = 0.1 * scale * self._home.radius / 4, 0.4 * scale * self._home.radius / 4
        self._spin_std, self._max_spin = math.pi * scale / 300, math.pi * scale / 50
        self._velocity = _scale(_unit(rng.standard_normal(3).tolist()), rng.uniform(0, self._max_speed))
        self._spin = rng.uniform(-self._max_spin, self._max_spin)

    def advance(self, steps: int) -> None:
        low, high = self._low, self._high
        for *push, twist in self._rng.standard_normal((steps, 4)).tolist():
            velocity = _add(self._velocity, _scale(push, self._speed_std))
            speed = math.hypot(*velocity)
            if speed > self._max_speed:
                velocity = _scale(velocity, self._max_speed / speed)
            before = _cartesian(self.place)
            radius, azimuth, polar = _spherical(_add(before, velocity), near=self._home.azimuth)
            if low.polar < 0 and abs(azimuth - self._home.azimuth) > math.pi / 2:  # It has crossed the pole.
                azimuth, polar = azimuth - math.copysign(math.pi, azimuth - self._home.azimuth), -polar
            self.place = Spherical(
                _clip(radius, low.radius, high.radius),
                _clip(azimuth, low.azimuth, high.azimuth),
                _clip(polar, low.polar, high.polar),
            )
            self._velocity = _subtract(_cartesian(self.place), before)  # A wall absorbs the push into it.

            spin = _clip(self._spin + twist * self._spin_std, -self._max_spin, self._max_spin)
            roll = _clip(self.roll + spin, -self._max_roll, self._max_roll)
            self._spin, self.roll = roll - self.roll, roll

    def pose(self) -> tuple[Vector, tuple[float, ...]]:
        """Returns MuJoCo's `cam_xpos` and `cam_xmat`, given where the task's own camera is now."""
        own, matrix = self._own_position.tolist(), self._own_orientation.tolist()
        own_right, own_back = matrix[0::3], matrix[2::3]
        anchor, home = self._anchor(), self._home
        now = _spherical(_subtract(own, anchor), near=home.azimuth)  # Differs from home on a camera that rides a limb.
        place = Spherical(
            now.radius * self.place.radius / home.radius,
            now.azimuth + self.place.azimuth - home.azimuth,
            now.polar + self.place.polar - home.polar,
        )
        position = _add(anchor, _cartesian(place))
        back = _unit(_subtract(position, _subtract(own, _scale(own_back, self._reach))))
        right = _unit(_cross((0.0, 0.0, 1.0), back)) if self._level else _carried(own_right, own_back, back)
        up = _cross(back, right)
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        right, up = _add(_scale(right, cos), _scale(up, sin)), _subtract(_scale(up, cos), _scale(right, sin))
        return position, (right[0], up[0], back[0], right[1], up[1], back[1], right[2], up[2], back[2])

    def _anchor(self) -> Any:
        return (0.0, 0.0, 0.0) if self._fixed else self._center_of_mass.tolist()


def _limits(home: Spherical, scale: float, upper_quadrant: bool) -> tuple[Spherical, Spherical]:
    swing = math.pi / 2 * scale
    azimuth, polar = (home.azimuth - swing, home.azimuth + swing), (home.polar - swing, home.polar + swing)
    if upper_quadrant:
        azimuth, polar = _overlap(azimuth, (-math.pi, 0.0)), _overlap(polar, (0.0, math.pi / 2))
    radius = (home.radius * (1 - 0.5 * scale), home.radius * (1 + 1.5 * scale))
    return Spherical(radius[0], azimuth[0], polar[0]), Spherical(radius[1], azimuth[1], polar[1])


def _overlap(span: tuple[float, float], allowed: tuple[float, float]) -> tuple[float, float]:
    """A camera whose whole span lies outside the allowed one, as behind the agent, keeps its span."""
    low, high = max(span[0], allowed[0]), min(span[1], allowed[1])
    return (low, high) if low < high else span


def _spherical(point: Vector, near: float) -> Spherical:
    """The azimuth comes out within half a turn of `near`, and equal to it on the vertical axis."""
    x, y, z = point
    across = math.hypot(x, y)
    azimuth = near + math.remainder(math.atan2(y, x) - near, math.tau) if across > 1e-9 else near
    return Spherical(math.hypot(across, z), azimuth, math.atan2(across, z))


def _cartesian(place: Spherical) -> Vector:
    across = place.radius * math.sin(place.polar)
    return across * math.cos(place.azimuth), across * math.sin(place.azimuth), place.radius * math.cos(place.polar)


def _carried(vector: Any, start: Any, end: Vector) -> Vector:
    """Returns `vector`, which is square to `start`, after the shortest rotation that takes `start` to `end`."""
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
