"""dm_control tasks as a user would write them, and ways to get them wrong."""

import numpy as np
from dm_control import composer, mjcf, mujoco
from dm_control.composer.observation import observable
from dm_control.rl import control
from dm_control.suite import base

_CAMERAS = """
    <camera name="front" pos="0 -2 1" xyaxes="1 0 0 0 .5 1"/>
    <camera name="top" pos="0 0 3"/>
"""
_SLIDER = f"""
<mujoco>
  <asset>
    <material name="puck" rgba=".9 .6 .2 1"/>
    <mesh name="puck" vertex="-.2 -.2 0  .2 -.2 0  .2 .2 0  -.2 .2 0  0 0 .4"/>
  </asset>
  <worldbody>
    <light pos="0 -1 3" dir="0 .3 -1"/>{_CAMERAS}
    <geom name="floor" type="plane" size="1.5 .5 .1"/>
    <body name="puck" pos="0 0 .01">
      <joint name="slide" type="slide" axis="1 0 0" damping="20"/>
      <geom name="puck" type="mesh" mesh="puck" material="puck"/>
    </body>
  </worldbody>
  <actuator><motor name="push" joint="slide" gear="300" ctrlrange="-1 2"/></actuator>
</mujoco>
"""
_SKIN = """
  <deformable><skin vertex="0 0 .5 .5 0 .5 0 0 1" face="0 1 2" rgba="0 1 0 1">
    <bone body="puck" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/>
  </skin></deformable>
</mujoco>
"""


class _Slide(base.Task):
    """It has a noisy sensor, ends at the table's edge, and remembers how many episodes it has run."""

    episodes = 0
    last_discount = 0.0

    def initialize_episode(self, physics):
        self.episodes += 1
        physics.data.qpos[0] = self.random.uniform(-0.5, 0.5) / self.episodes

    def get_observation(self, physics):
        return {'position': physics.position(), 'noisy': physics.velocity() + self.random.normal(size=(2, 1))}

    def get_reward(self, physics):
        return 1 - abs(physics.data.qpos[0])

    def get_termination(self, physics):
        return self.last_discount if abs(physics.data.qpos[0]) > 0.7 else None


def _slider(random, model=_SLIDER, time_limit=0.5, **task_changes):
    task = _Slide(random)
    vars(task).update(task_changes)
    return control.Environment(mujoco.Physics.from_xml_string(model), task, time_limit, control_timestep=0.05)


def slider(random):
    return _slider(random)


def cut_short(random):
    return _slider(random, last_discount=1.0)


def skinned(random):
    return _slider(random, _SLIDER.replace('</mujoco>', _SKIN))


class _Table(composer.Entity):
    def _build(self):
        self._model = mjcf.from_xml_string(_SLIDER)
        self._model.asset.add('texture', type='skybox', builtin='gradient', rgb1=(0.4, 0.6, 0.8), width=16)
        self._model.asset.add('hfield', name='hill', nrow=3, ncol=3, size=(0.5, 0.2, 0.5, 0.1))
        self._model.worldbody.add('geom', name='hill', type='hfield', hfield='hill', pos=(0, 0.6, 0))

    @property
    def mjcf_model(self):
        return self._model


class _Rebuilt(composer.Task):
    """Each episode has a puck of another size, and other terrain."""

    def __init__(self):
        self._table = _Table()
        self.set_timesteps(control_timestep=0.1, physics_timestep=0.01)
        self._position = observable.MJCFFeature('qpos', self._table.mjcf_model.find('joint', 'slide'), buffer_size=2)
        self._position.enabled = True

    @property
    def root_entity(self):
        return self._table

    @property
    def task_observables(self):
        return {'position': self._position}

    def initialize_episode_mjcf(self, random_state):
        self._table.mjcf_model.find('mesh', 'puck').scale = random_state.uniform(1, 2, 3)

    def initialize_episode(self, physics, random_state):
        physics.model.hfield_data[:] = random_state.uniform(size=9)
        if physics.contexts:  # As dm_control's own arenas do.
            raise AssertionError('This would upload the terrain to OpenGL.')

    def get_reward(self, physics):
        return physics.data.qvel[0]


def rebuilt(random):
    # Eighty steps of 0.01 add up to more than 0.8, but ten add up to less than 0.1.
    return composer.Environment(_Rebuilt(), time_limit=0.8, random_state=random)


def one_step_late(random):
    return composer.Environment(_Rebuilt(), time_limit=0.1, random_state=random)


def endless_composer(random):
    return composer.Environment(_Rebuilt(), random_state=random)


def endless(random):
    return _slider(random, time_limit=float('inf'))


def blind(random):
    return _slider(random, _SLIDER.replace(_CAMERAS, ''))


def unbounded(random):
    return _slider(random, _SLIDER.replace('ctrlrange="-1 2"', ''))


def unseeded(random):
    return _slider(None)


def no_argument():
    return _slider(0)


def only_a_task(random):
    return _Slide(random)


def bad_model(random):
    return _slider(random, _SLIDER.replace('mesh="puck"', 'mesh="missing"'))


def no_reward(random):
    return _slider(random, get_reward=lambda physics: None)


def half_discount(random):
    return _slider(random, get_termination=lambda physics: 0.5)


def nested(random):
    return _slider(random, get_observation=lambda physics: {'arm': {'position': physics.position()}})


def rendering(random):
    return _slider(random, get_observation=lambda physics: {'pixels': physics.render()})


def raising(random):
    return _slider(random, get_reward=lambda physics: 1 / int(physics.time() < 0.22))


def more_geoms(random):
    return _slider(random, _SLIDER.replace('<light', '<geom size=".1" pos="0 1 1"/>' * (random % 2) + '<light'))


def more_joints(random):
    body = '<body pos="0 1 1"><freejoint/><geom size=".1"/></body>'
    return _slider(random, _SLIDER.replace('</worldbody>', body * (random % 2) + '</worldbody>'))


def edited(random):
    """Its model is a file in the current directory."""
    return control.Environment(mujoco.Physics.from_xml_path('model.xml'), _Slide(random), 0.1)


not_a_function = np.zeros(3)
