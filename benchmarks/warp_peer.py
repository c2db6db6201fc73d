"""Times MuJoCo Warp's renderer on the CPU. benchmarks.render runs it in a venv of its own, which lacks pixelroll.

Each argument after the image size is an .npz with a saved `model` and rows of `qpos`. Prints the CPU seconds per frame
for each, as JSON on the last line.
"""

import json
import pathlib
import sys
import time

import mujoco
import mujoco_warp
import numpy as np
import warp

_ROUNDS = 3


def seconds_per_frame(path: str, size: int) -> float:
    """Returns the CPU seconds that Warp takes to render one of the saved poses, without the kinematics.

    All the poses are rendered as one batch of worlds, which hides Warp's cost per launch.
    """
    saved = np.load(path)
    model_path = pathlib.Path(path).with_suffix('.mjb')
    model_path.write_bytes(saved['model'].tobytes())
    host_model, qpos = mujoco.MjModel.from_binary_path(str(model_path)), saved['qpos']
    model, data = mujoco_warp.put_model(host_model), mujoco_warp.make_data(host_model, nworld=len(qpos))
    data.qpos.assign(qpos.astype(np.float32))
    for stage in mujoco_warp.kinematics, mujoco_warp.com_pos, mujoco_warp.camlight:
        stage(model, data)
    context = mujoco_warp.create_render_context(
        host_model,
        nworld=len(qpos),
        cam_res=(size, size),
        cam_active=[0],
        render_rgb=True,
        render_depth=False,
        render_seg=False,
        use_shadows=True,
        render_skybox=True,
    )

    def render() -> float:
        start = time.process_time()
        mujoco_warp.refit_bvh(model, data, context)
        mujoco_warp.render(model, data, context)
        return (time.process_time() - start) / len(qpos)

    render()  # Compiles.
    if len(np.unique(context.rgb_data.numpy())) < 50:
        raise RuntimeError(f'Warp rendered a blank image of {path}.')
    return sum(render() for _ in range(_ROUNDS)) / _ROUNDS


if __name__ == '__main__':
    warp.set_device('cpu')
    print(json.dumps([seconds_per_frame(path, int(sys.argv[1])) for path in sys.argv[2:]]))
