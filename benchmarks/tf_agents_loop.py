"""The baseline for starpilot: a TF-Agents SavedModel steps plain Procgen, and a TFRecordObserver writes each step.

The policy has the network and the weights of the zoo's. The observer keeps its default of raw, lossless frames.
"""

import importlib
import os
import pathlib
import time
from typing import Any

import numpy as np

from benchmarks.plain_loops import procgen_env
from pixelroll import datagen, policies
from pixelroll.datagen.core.stderr import muted
from pixelroll.policies.framework import agents, configure, tf
from pixelroll.policies.inference import checkpoint, zoo
from pixelroll.policies.learners.networks import Actor
from pixelroll.policies.settings.spaces import Spaces
from pixelroll.policies.training import algorithms
from pixelroll.policies.training.export import SavedModelWriter

ENV_NAME = 'procgen-starpilot-200-0'
_WARM_UP_STEPS = 50


def prepare(folder: str | os.PathLike[str]) -> None:
    """Saves the policy under `folder`."""
    configure(1)
    entry = zoo.folder('zoo:best', ENV_NAME)
    record = checkpoint.Record.read(entry / checkpoint.RECORD)
    run = record.provenance['run']
    settings = algorithms.find(run['algo_name']).presets[run['preset']].changed(run['settings'])
    with datagen.make_env(ENV_NAME, frame_stack=2) as env:
        spaces, observation = Spaces.of(env), env.reset().observation
    actor = Actor(np.random.default_rng(0), spaces, settings.network)
    _copy_weights(entry / checkpoint.LITERT, actor)
    expected: Any = policies.load('zoo:best', ENV_NAME).distribution(observation, None)[0]
    np.testing.assert_allclose(actor(observation['pixels'][None]).logits[0], expected.logits, atol=1e-3)
    SavedModelWriter(actor, spaces).write(pathlib.Path(folder) / 'policy', record.step)


def run(folder: str | os.PathLike[str], steps: int) -> float:
    """Writes `steps` steps to `folder`/steps.tfrecord. Returns the CPU seconds that they took, start-up excluded."""
    configure(1)
    folder = pathlib.Path(folder)
    time_steps, trajectories = agents('trajectories.time_step'), agents('trajectories.trajectory')
    with muted():
        policy = tf.saved_model.load(str(folder / 'policy'))
    env = procgen_env('starpilot')
    spec = _trajectory_spec(trajectories)
    # A loaded function matches its arguments against its signatures at each call; under tf.function, only once.
    act = tf.function(lambda time_step: policy.action(time_step, ()).action, autograph=False)

    def collect(path: pathlib.Path, count: int) -> None:
        observer = agents('utils.example_encoding_dataset').TFRecordObserver(str(path), spec, py_mode=True)
        time_step = observe(None)
        for _ in range(count):
            action = act(time_step).numpy()
            env.act(action)
            following = observe(time_step.observation[..., 3:])
            observer(
                trajectories.Trajectory(
                    step_type=time_step.step_type[0],
                    observation=time_step.observation[0, ..., 3:],
                    action=action[0],
                    policy_info=(),
                    next_step_type=following.step_type[0],
                    reward=following.reward[0],
                    discount=following.discount[0],
                )
            )
            time_step = following
        observer.close()

    def observe(earlier: np.ndarray | None) -> Any:
        reward, observation, first = env.observe()
        step_type = np.where(first, time_steps.StepType.FIRST, time_steps.StepType.MID)
        stack = np.concatenate([observation['rgb'] if earlier is None or first[0] else earlier, observation['rgb']], -1)
        return time_steps.TimeStep(step_type, reward, (~first).astype(np.float32), stack)

    collect(folder / 'warm-up.tfrecord', _WARM_UP_STEPS)
    start = time.process_time()
    collect(folder / 'steps.tfrecord', steps)
    return time.process_time() - start


def _trajectory_spec(trajectories: Any) -> Any:
    whole, real = tf.TensorSpec((), tf.int32), tf.TensorSpec((), tf.float32)
    return trajectories.Trajectory(whole, tf.TensorSpec((64, 64, 3), tf.uint8), whole, (), whole, real, real)


def _copy_weights(model: pathlib.Path, actor: Any) -> None:
    """Sets the actor's weights from a LiteRT file, which puts the output axis first. The zoo has no SavedModel."""
    schema = importlib.import_module('ai_edge_litert.schema_py_generated')
    parsed = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0)
    graph, kinds, encoder = parsed.subgraphs[0], schema.BuiltinOperator, actor.encoder

    def constants(*wanted: int) -> list[list[np.ndarray]]:
        operators = [each for each in graph.operators if parsed.operatorCodes[each.opcodeIndex].builtinCode in wanted]
        tensors = [[graph.tensors[index] for index in each.inputs[1:] if index >= 0] for each in operators]
        return [
            [np.frombuffer(parsed.buffers[t.buffer].data, np.float32).reshape(t.shape) for t in row] for row in tensors
        ]

    layers = [encoder.stem, encoder.body, encoder.reader, encoder.spot, *actor.trunk.layers, actor.head]
    weights = [each for each in constants(kinds.CONV_2D, kinds.FULLY_CONNECTED) if len(each) == 2]
    for layer, (kernel, bias) in zip(layers, weights, strict=True):
        layer.kernel.assign(np.moveaxis(kernel, 0, -1))
        layer.bias.assign(bias)
    # The converter folded the encoder's constants into these, and the first bias comes after a pool.
    encoder.stem.kernel.assign(np.linalg.inv(encoder._basis) @ encoder.stem.kernel.numpy())
    encoder.stem.bias.assign(constants(kinds.ADD)[0][0])
    for variable in encoder.spot.variables:
        variable.assign(variable / encoder._SHARPNESS)
