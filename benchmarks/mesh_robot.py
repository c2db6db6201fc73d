"""A two-joint arm whose links are meshes, written as a user's own task: dmc:benchmarks.mesh_robot:reach"""

from typing import Any

import numpy as np
from dm_control import mujoco
from dm_control.rl import control
from dm_control.suite import base

_MODEL = """
<mujoco model="arm">
  <option timestep="0.005"/>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".4 .6 .8" rgb2=".1 .1 .2" width="128"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".2 .3 .4" rgb2=".3 .4 .5" width="128" height="128"/>
    <texture name="bands" type="2d" builtin="checker" rgb1=".9 .6 .1" rgb2=".8 .8 .8" width="64" height="64"/>
    <material name="floor" texture="tiles" texrepeat="4 4" reflectance=".2"/>
    <material name="link" texture="bands"/>
    <material name="metal" rgba=".7 .7 .75 1"/>
    <mesh name="link" file="link.obj"/>
    <mesh name="ring" builtin="supertorus" params="40 .3 1 1" scale=".1 .1 .1"/>
    <mesh name="stand" vertex="-.2 -.2 0  .2 -.2 0  .2 .2 0  -.2 .2 0  0 0 .3"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0" material="metal"/>
    <joint damping="2"/>
    <motor ctrlrange="-1 1" gear="25"/>
  </default>
  <worldbody>
    <light pos=".6 -.6 2.5" dir="-.2 .2 -1"/>
    <camera name="front" pos=".3 -1.7 1.1" xyaxes="1 .2 0 -.07 .35 1"/>
    <camera name="side" pos="1.8 0 .7" xyaxes="0 1 0 -.1 0 1"/>
    <geom name="floor" type="plane" size="1.5 1.5 .1" material="floor"/>
    <geom name="stand" type="mesh" mesh="stand"/>
    <geom name="target" type="sphere" size=".05" pos=".4 0 .8" rgba=".9 .2 .2 1"/>
    <body name="upper_arm" pos="0 0 .3">
      <joint name="turn" axis="0 0 1"/>
      <geom name="upper_arm" type="mesh" mesh="link" material="link"/>
      <body name="forearm" pos="0 0 .35" euler="0 60 0">
        <joint name="elbow" axis="0 1 0" range="-50 50"/>
        <geom name="forearm" type="mesh" mesh="link"/>
        <geom name="hand" type="mesh" mesh="ring" pos="0 0 .45" euler="90 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="turn"/><motor joint="elbow"/></actuator>
</mujoco>
"""


def link_obj(rings: int = 40, sides: int = 48) -> str:
    """Returns an OBJ file, with texture coordinates, of a fluted spindle that is 0.35 long."""
    along, around = np.meshgrid(np.linspace(0, 1, rings + 1), np.linspace(0, 1, sides + 1), indexing='ij')
    angle = 2 * np.pi * around
    radius = (
        0.07 * np.sin(np.pi * along).clip(0) ** 0.3 * (1 + 0.2 * np.cos(4 * np.pi * along) + 0.1 * np.cos(6 * angle))
    )
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle), 0.35 * along], axis=-1)
    lines = [f'v {x:.6f} {y:.6f} {z:.6f}' for x, y, z in points.reshape(-1, 3)]
    lines += [f'vt {2 * u:.4f} {v:.4f}' for u, v in zip(around.flat, along.flat, strict=True)]
    for ring, side in np.ndindex(rings, sides):
        first = 1 + ring * (sides + 1) + side
        corners = first, first + 1, first + sides + 2, first + sides + 1
        lines.append('f ' + ' '.join(f'{corner}/{corner}' for corner in corners))
    return '\n'.join(lines)


class Reach(base.Task):
    """Bring the hand to a target."""

    def initialize_episode(self, physics: Any) -> None:
        physics.data.qpos[:] = self.random.uniform(-0.8, 0.8, 2)
        physics.named.model.geom_pos['target', :2] = self.random.uniform(-0.3, 0.3, 2)
        super().initialize_episode(physics)

    def get_observation(self, physics: Any) -> dict[str, np.ndarray]:
        return {'position': physics.position(), 'velocity': physics.velocity(), 'to_target': self._to_target(physics)}

    def get_reward(self, physics: Any) -> float:
        return np.exp(-4 * np.linalg.norm(self._to_target(physics)))

    def _to_target(self, physics: Any) -> np.ndarray:
        return physics.named.data.geom_xpos['target'] - physics.named.data.geom_xpos['hand']


def reach(random: int) -> control.Environment:
    """Returns the task's environment, with 200 steps an episode."""
    physics = mujoco.Physics.from_xml_string(_MODEL, {'link.obj': link_obj().encode()})
    return control.Environment(physics, Reach(random), time_limit=4, control_timestep=0.02)
