import numpy as np
import pytest

from pixelroll.datagen import Raycaster
from pixelroll.datagen.rendering.mujoco_import import mujoco
from pixelroll.datagen.rendering.raycast import hierarchy
from pixelroll.datagen.rendering.raycast.records import TRIANGLE
from tests.raycast.scenes import FLOOR, MESH_SCENES, MESHES, physics_of, xml


@pytest.fixture
def builds(monkeypatch):
    """Lists the number of triangles of each hierarchy that is built."""
    counts, build = [], hierarchy.build
    monkeypatch.setattr(hierarchy, 'build', lambda *arguments: counts.append(len(arguments[0])) or build(*arguments))
    return counts


@pytest.mark.parametrize('count', [1, 4, 5, 9, 1000])
def test_every_triangle_is_in_one_leaf_and_inside_every_box_above_it(count):
    triangles = np.zeros(count, TRIANGLE)
    triangles['corners'] = np.random.default_rng(0).integers(-3, 3, (count, 3, 3))  # With many ties.
    triangles['uvs'][:, 0, 0] = np.arange(count)
    built = hierarchy.build(triangles, has_uvs=True)
    assert sorted(built.triangles['uvs'][:, 0, 0]) == list(range(count))
    levels = int(built.layout['levels'])
    for leaf in range(2**levels):
        corners = built.triangles['corners'][leaf * count >> levels : (leaf + 1) * count >> levels]
        assert 1 <= len(corners) <= 4
        for box in built.nodes[[(2**levels + leaf) >> up for up in range(levels + 1)]]:
            assert (box['low'] < corners).all() and (corners < box['high']).all()


def test_the_leaves_of_a_row_of_triangles_do_not_overlap():
    triangles = np.zeros(64, TRIANGLE)
    triangles['corners'][..., 1] = np.random.default_rng(0).permutation(64)[:, None]
    leaves = hierarchy.build(triangles, has_uvs=False).nodes[16:]
    assert leaves['low'][:, 1].round().tolist() == list(range(0, 64, 4))
    assert leaves['high'][:, 1].round().tolist() == list(range(3, 64, 4))


def test_labels_and_depths_are_what_mujocos_own_rays_hit():
    physics, size = physics_of(MESH_SCENES['plain meshes'].replace('shadowsize="2048"', 'offsamples="0"')), 43
    caster = Raycaster(physics, size)
    offsets = ((np.arange(size) + 0.5) * 2 / size - 1) * np.tan(np.radians(physics.model.cam_fovy[0] / 2))
    labels, depth, geom = np.zeros((size, size), np.uint8), np.zeros((size, size)), np.zeros(1, np.int32)
    model, data = physics.model.ptr, physics.data.ptr
    for row, column in np.ndindex(size, size):
        ray = data.cam_xmat[0].reshape(3, 3) @ [offsets[column], -offsets[row], -1]
        depth[row, column] = mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, 1, -1, geom)
        labels[row, column] = geom[0] + 1
    assert set(labels.flat) == set(range(6))  # The sky, the floor, three meshes and the height field.
    np.testing.assert_array_equal(caster.render_with_mask()[1], labels)
    np.testing.assert_allclose(caster.render_depth()[labels > 0], depth[labels > 0], rtol=1e-4)


def test_no_ray_slips_between_the_triangles_of_a_fine_mesh_that_is_far_away():
    model = """
        <mujoco><statistic extent="10"/>
          <asset><hfield name="fine" nrow="129" ncol="129" size=".01 .01 .001 .001"/></asset>
          <worldbody><camera pos="0 0 20" fovy=".05"/><geom type="hfield" hfield="fine" euler="0 0 0"/></worldbody>
        </mujoco>
    """
    physics = physics_of(model)
    physics.model.hfield_data[:] = np.random.default_rng(0).random(129 * 129) * 0.1
    assert Raycaster(physics, 128).render_with_mask()[1].all()


def test_only_meshes_that_show_are_built_and_each_only_once(builds):
    ring = '<mesh name="m" builtin="supertorus" params="11 .3 1 1" scale=".4 .4 .4"/>'
    hidden = '<geom type="mesh" mesh="wedge" rgba="1 1 1 0" size="1"/>'
    model = xml(FLOOR + 2 * '<geom type="mesh" mesh="m"/>' + hidden, assets=MESHES.replace('.1 .1 .6', '0 0 .9') + ring)
    physics = physics_of(model)
    caster, neighbour = Raycaster(physics), Raycaster(physics, 32, -1)
    before = caster.render()
    del neighbour
    caster.reset()
    caster.render()
    physics = physics_of(model)  # As a task that is compiled again for each episode.
    caster.reset(physics)
    np.testing.assert_array_equal(caster.render(), before)
    assert builds == [2 * 11 * 11]

    physics.model.geom_rgba[3, 3] = 1
    assert 4 in caster.render_with_mask()[1]
    assert builds == [2 * 11 * 11, 4]


@pytest.mark.parametrize('field', ['hfield_data', 'hfield_size', 'mesh_vert'])
def test_new_heights_and_vertices_show_after_a_reset(field):
    physics = physics_of(MESH_SCENES['plain meshes'])
    caster = Raycaster(physics)
    before = caster.render()
    getattr(physics.model, field)[:] *= 0.5
    caster.reset()
    after = caster.render()
    assert (after != before).any(axis=2).mean() > 0.02
    caster.close()
    np.testing.assert_array_equal(after, Raycaster(physics).render())
