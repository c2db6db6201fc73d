import os
import pathlib
import pickle
import signal
import subprocess
import sys
import time

import pytest

from pixelroll import datagen
from pixelroll.datagen import PixelrollError, UsageError
from pixelroll.datagen.rendering import gl
from tests.raycast.scenes import SCENES, difference, load_task, physics_of, striped_sky

_ROOT = pathlib.Path(__file__).parents[2]


def _play(physics, draw, set_sky):
    """Returns the frames of a short story, in which everything that a distractor or a task can change does."""
    frames = [draw()]
    physics.set_control([1, -1])
    physics.step(40)
    frames.append(draw())
    physics.data.cam_xpos[0] += 0.1
    physics.data.cam_xmat[0] = physics.data.cam_xmat[1]
    frames.append(draw())
    physics.model.mat_rgba[:] = 0.3, 0.9, 0.1, 0.5
    physics.model.site_size[:] = 0.06
    physics.model.light_diffuse[:] = 1, 0, 0
    frames.append(draw())
    set_sky(striped_sky(800))
    return [*frames, draw()]


def _plain_frames():
    """Draws the story with nothing but dm_control, setting the sky as the Distracting Control Suite does."""
    from dm_control.mujoco.wrapper.mjbindings import mjlib

    physics = load_task('ball_in_cup', 'catch').physics

    def set_sky(sky):
        physics.model.tex_height[0] = 800
        physics.model.tex_data[: sky.image.size] = sky.image.ravel()
        with physics.contexts.gl.make_current() as thread:
            thread.call(mjlib.mjr_uploadTexture, physics.model.ptr, physics.contexts.mujoco.ptr, 0)

    return _play(physics, lambda: physics.render(64, 64, 0).copy(), set_sky)


def _is_running(process_id):
    try:
        return pathlib.Path(f'/proc/{process_id}/stat').read_text().rpartition(') ')[2][0] != 'Z'
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_it_draws_what_physics_render_draws_without_loading_a_driver_here():
    script = 'import pickle, sys, tests.raycast.test_gl as t; pickle.dump(t._plain_frames(), sys.stdout.buffer)'
    environment = os.environ | {'MUJOCO_GL': gl.backend()}
    plain = subprocess.run(
        [sys.executable, '-c', script], cwd=_ROOT, env=environment, stdout=subprocess.PIPE, check=True
    )
    expected = pickle.loads(plain.stdout)
    assert len({frame.tobytes() for frame in expected}) == 5

    physics, skies = load_task('ball_in_cup', 'catch').physics, [None]
    renderer = gl.GlRenderer(physics, 64, 'cam0')
    frames = _play(physics, lambda: renderer.render(skies[-1]), skies.append)
    for frame, plain_frame in zip([*frames, renderer.render()], [*expected, expected[-2]], strict=True):
        assert difference(frame, plain_frame).max() <= 1  # Some drivers differ by a level from run to run.
    assert '_dri.so' not in pathlib.Path('/proc/self/maps').read_text()
    renderer.close()


def test_each_episode_shows_its_own_terrain():
    env = datagen.make_env('dm-quadruped-escape')
    env.reset(0)
    renderer = gl.GlRenderer(env.physics, 64, 0)
    hilly = renderer.render()
    env.physics.model.hfield_data[:] = 0
    renderer.reset()
    assert difference(renderer.render(), hilly).mean() > 2
    renderer.close()


def test_a_crash_is_one_line_and_the_next_frame_starts_afresh():
    renderer = gl.GlRenderer(physics_of(SCENES['plain']), 700)  # Larger than the model's frame buffer.
    before = renderer.render()
    os.kill(renderer._server._process.pid, signal.SIGKILL)
    with pytest.raises(PixelrollError, match=r'^The OpenGL renderer failed \(its process ended with -9\).*$'):
        renderer.render()
    assert difference(renderer.render(), before).max() <= 1
    child = renderer._server._process.pid
    renderer.close()
    assert not _is_running(child)


def test_the_child_dies_with_its_parent():
    script = """if True:
        import os
        from pixelroll.datagen.rendering import gl
        server = gl._Server()
        print(server._process.pid, flush=True)
        os.kill(os.getpid(), 9)
    """
    child = int(subprocess.run([sys.executable, '-c', script], stdout=subprocess.PIPE).stdout)
    for _ in range(600):
        if not _is_running(child):
            return
        time.sleep(0.1)
    pytest.fail('The OpenGL process outlived its parent.')


def test_driver_names_the_real_one():
    assert ', OpenGL ' in gl.driver()


def test_a_missing_driver_names_the_packages(monkeypatch, tmp_path):
    monkeypatch.setenv('MUJOCO_GL', 'disable')
    monkeypatch.setenv('__EGL_VENDOR_LIBRARY_FILENAMES', str(tmp_path / 'none.json'))
    with pytest.raises(PixelrollError, match=r'^OpenGL did not start with egl .*apt-get install libegl1 .*$'):
        gl.driver()


def test_bad_arguments_are_refused():
    physics = physics_of(SCENES['plain'])
    with pytest.raises(UsageError, match='camera_id'):
        gl.GlRenderer(physics, 84, 1)
    with pytest.raises(UsageError, match='image size'):
        gl.GlRenderer(physics, 0, 0)
