"""Small models that hold what the Control Suite lacks, and ways to open the suite's own."""

import importlib

import numpy as np

from pixelroll.datagen.rendering.mujoco_import import dm_mujoco
from pixelroll.datagen.rendering.sky import Sky

SKYBOX = '<texture type="skybox" builtin="gradient" rgb1=".3 .5 .8" rgb2=".1 0 .1" width="64"/>'
CAMERA = '<camera name="main" pos=".3 -2.6 1.5" xyaxes="1 .1 0 0 .45 1" {}/>'
SPOT = '<light pos=".8 -.6 3" dir="-.2 .2 -1"/>'
FLOOR = '<geom type="plane" size="1.7 1.3 .1" material="floor"/>'
_ASSETS = """
    <texture name="flat" type="2d" builtin="checker" rgb1=".9 .3 .2" rgb2=".2 .5 .9" width="48" height="36"
             mark="edge" markrgb="1 1 0"/>
    <texture name="cube" type="cube" builtin="gradient" rgb1=".9 .8 .1" rgb2=".1 .4 .9" width="32"
             mark="cross" markrgb="1 0 0"/>
    <texture name="srgb" type="2d" builtin="checker" rgb1=".9 .5 .2" rgb2=".4 .6 .7" width="32" height="32"
             colorspace="sRGB"/>
    <material name="floor" texture="flat" texrepeat="1.5 1" texuniform="true" reflectance=".3" rgba=".6 .6 .6 1"/>
    <material name="flat" texture="flat" texrepeat="1 1.5"/>
    <material name="flat_uniform" texture="flat" texrepeat="6 5" texuniform="true"/>
    <material name="cube" texture="cube"/>
    <material name="cube_uniform" texture="cube" texuniform="true"/>
    <material name="srgb" texture="srgb"/>
    <material name="plain" rgba=".8 .5 .3 1"/>
    <material name="glowing" rgba=".2 .7 .4 1" emission=".5" specular="1" shininess=".13"/>
    <material name="glass" rgba=".9 .3 .6 .4"/>
    <material name="mirror" rgba=".2 .2 .3 1" reflectance=".7"/>
"""


def solids(material: str) -> str:
    return f"""
        <geom type="sphere" size=".22" pos="-.75 -.3 .3" euler="20 30 0" material="{material}"/>
        <geom type="capsule" size=".15 .22" pos="-.3 .3 .5" euler="-30 50 0" material="{material}"/>
        <geom type="ellipsoid" size=".3 .14 .2" pos="0 -.5 .25" euler="0 20 30" material="{material}"/>
        <geom type="cylinder" size=".2 .18" pos=".4 .3 .5" euler="60 20 0" material="{material}"/>
        <geom type="box" size=".2 .15 .25" pos=".75 -.4 .35" euler="20 10 40" material="{material}"/>
    """


def xml(world: str, visual: str = '', assets: str = SKYBOX, camera: str = '', rest: str = '') -> str:
    return f"""
        <mujoco>
          <visual><quality shadowsize="2048"/>{visual}</visual>
          <statistic extent="2" center="0 0 .3"/>
          <asset>{_ASSETS}{assets}</asset>
          <worldbody>{CAMERA.format(camera)}{world}</worldbody>{rest}
        </mujoco>
    """


_PLAIN = SPOT + FLOOR + solids('plain')
_SITES = '<site name="a" pos="-.8 -.6 1" size=".08" rgba="0 1 0 1"/><site name="b" pos=".8 -.2 1" size=".08"/>'
_TENDON = '<tendon><spatial width=".04" rgba="1 1 0 1"><site site="a"/><site site="b"/></spatial></tendon>'
_ENDLESS = '<geom type="plane" size="0 0 .1" material="floor"/>'
_CEILING = '<geom type="plane" size=".6 .6 .1" pos="0 .3 1" euler="-120 0 0" material="flat"/>'
_LIGHTS = """
    <light directional="true" pos="0 0 3" dir=".4 .2 -1" diffuse=".4 .3 .1" ambient=".1 0 .1"/>
    <light pos="-1 -.5 2.5" dir=".4 .2 -1" diffuse=".1 .5 .9" cutoff="30" exponent="2.5" attenuation=".5 .1 .05"/>
    <light pos="2 -1 1" dir="-1 .5 -.4" diffuse=".5 0 0" castshadow="false"/>
"""
SCENES = {
    'plain': xml(_PLAIN),
    'sites and a tendon': xml(_PLAIN + _SITES, rest=_TENDON),
    **{
        f'{material} solids': xml(SPOT + FLOOR + solids(material))
        for material in ('flat', 'flat_uniform', 'cube', 'cube_uniform', 'srgb', 'glowing', 'glass')
    },
    'overlapping glass': xml(_PLAIN + '<body pos=".1 -.5 .2">' + solids('glass') + '</body>' + _CEILING),
    'endless floor and haze': xml(SPOT + _ENDLESS + solids('plain'), '<rgba haze=".8 .9 .7 1"/>', camera='fovy="90"'),
    'endless floor, no sky': xml(SPOT + _ENDLESS + solids('plain'), assets='', camera='fovy="90"'),
    'box mirror': xml(SPOT + '<geom type="box" size="1.2 .9 .1" pos="0 0 -.1" material="mirror"/>' + solids('plain')),
    # Under these lights OpenGL would speckle the floor with its own shadow.
    'many lights': xml(_LIGHTS + FLOOR.replace('material', 'castshadow="false" material') + solids('plain')),
    'no lights': xml(FLOOR + solids('plain'), '<headlight active="0"/>'),
    'no shadow cast': xml(SPOT + FLOOR + solids('plain').replace('material', 'castshadow="false" material')),
    'low quality': xml(_PLAIN).replace('shadowsize="2048"', 'shadowsize="0" offsamples="0"'),
    'off-centre lens': xml(
        _PLAIN, camera='resolution="100 100" sensorsize=".01 .008" focal=".01 .01" principal=".001 -.0007"'
    ),
}

MESHES = """
    <mesh name="ring" builtin="supertorus" params="24 .35 1 1" scale=".25 .3 .25"/>
    <mesh name="wedge" vertex="0 0 0 .6 0 0 0 .5 0 .1 .1 .6"/>
    <mesh name="tent" vertex="-.3 -.3 0 .3 -.3 0 .3 .3 0 -.3 .3 0 0 0 .5" texcoord="0 0 1 0 1.5 1 0 1 .5 .4"
          face="0 1 4 1 2 4 2 3 4 3 0 4 0 2 1 0 3 2"/>
    <hfield name="hills" nrow="4" ncol="5" size=".5 .4 .3 .1" elevation="0 1 2 1 0 3 0 5 2 1 1 4 1 0 2 2 1 0 3 1"/>
"""


def meshes(material: str) -> str:
    """A smooth mesh, a sharp one, one with texture coordinates (so never a cube texture), and a height field."""
    return f"""
        <geom type="mesh" mesh="ring" pos="-.6 -.4 .4" euler="50 20 0" material="{material}"/>
        <geom type="mesh" mesh="wedge" pos="-.3 .4 .3" euler="0 10 -100" material="{material}"/>
        <geom type="mesh" mesh="tent" pos=".5 .5 .6" euler="10 0 30" material="{material.replace('cube', 'flat')}"/>
        <geom type="hfield" hfield="hills" pos=".5 -.4 .2" euler="10 0 20" material="{material}"/>
    """


MESH_SCENES = {
    **{
        f'{material} meshes': xml(SPOT + FLOOR + meshes(material), assets=SKYBOX + MESHES)
        for material in ('plain', 'flat', 'flat_uniform', 'cube', 'cube_uniform', 'glowing', 'glass')
    },
    'meshes in many lights': xml(
        _LIGHTS + FLOOR.replace('material', 'castshadow="false" material') + meshes('plain') + solids('glass'),
        assets=MESHES,
    ),
}


def physics_of(model: str):
    return dm_mujoco.Physics.from_xml_string(model)


def load_task(domain: str, task: str, **options):
    """Returns a plain dm_control environment, already reset."""
    env = importlib.import_module('dm_control.suite').load(domain, task, task_kwargs={'random': 0}, **options)
    env.reset()
    return env


def striped_sky(side: int = 200, phase: int = 0) -> Sky:
    """A picture with no symmetry, so that a face that is turned or flipped shows."""
    rows, columns = np.mgrid[:side, :side] * 256 // side
    return Sky(np.stack([rows, columns, (rows + 2 * columns + phase) // 32 % 2 * 255], axis=2).astype(np.uint8))


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first.astype(int) - second)
