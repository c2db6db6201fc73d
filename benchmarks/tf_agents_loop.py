"""The baseline for starpilot: a TF-Agents SavedModel steps plain Procgen, and a TFRecordObserver writes each step.

The policy has the network and the weights of the zoo's. The observer keeps its default of raw, lossless frames.
"""

import importlib
import os
import pathlib
import time
from typing import Any

import numpy as np

from pixelroll import datagen, policies
from pixelroll.datagen.stderr import muted
from pixelroll.policies import algorithms, checkpoint, zoo
from pixelroll.policies.framework import agents, configure, tf
from pixelroll.policies.learners.networks import Actor
from pixelroll.policies.spaces import Spaces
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
    with datagen.make_env(ENV_NAME) as env:
        spaces, observation = Spaces.of(env), env.reset().observation
    actor = Actor(np.random.default_rng(0), spaces, settings.network)
    _copy_weights(entry / checkpoint.LITERT, [*actor.encoder.layers, *actor.trunk.layers, actor.head])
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
        env = importlib.import_module('procgen').ProcgenGym3Env(
            num=1, env_name='starpilot', num_levels=200, distribution_mode='easy', num_threads=0, rand_seed=0
        )
    spec = _trajectory_spec(trajectories)
    # A loaded function matches its arguments against its signatures at each call; under tf.function, only once.
    act = tf.function(lambda time_step: policy.action(time_step, ()).action, autograph=False)

    def collect(path: pathlib.Path, count: int) -> None:
        observer = agents('utils.example_encoding_dataset').TFRecordObserver(str(path), spec, py_mode=True)
        time_step = observe()
        for _ in range(count):
            action = act(time_step).numpy()
            env.act(action)
            following = observe()
            observer(
                trajectories.Trajectory(
                    step_type=time_step.step_type[0],
                    observation=time_step.observation[0],
                    action=action[0],
                    policy_info=(),
                    next_step_type=following.step_type[0],
                    reward=following.reward[0],
                    discount=following.discount[0],
                )
            )
            time_step = following
        observer.close()

    def observe() -> Any:
        reward, observation, first = env.observe()
        step_type = np.where(first, time_steps.StepType.FIRST, time_steps.StepType.MID)
        return time_steps.TimeStep(step_type, reward, (~first).astype(np.float32), observation['rgb'])

    collect(folder / 'warm-up.tfrecord', _WARM_UP_STEPS)
    start = time.process_time()
    collect(folder / 'steps.tfrecord', steps)
    return time.process_time() - start


def _trajectory_spec(trajectories: Any) -> Any:
    whole, real = tf.TensorSpec((), tf.int32), tf.TensorSpec((), tf.float32)
    return trajectories.Trajectory(whole, tf.TensorSpec((64, 64, 3), tf.uint8), whole, (), whole, real, real)


def _copy_weights(model: pathlib.Path, layers: list[Any]) -> None:
    """The zoo ships no SavedModel, so the weights come out of its LiteRT file, which puts the output axis first."""
    schema = importlib.import_module('ai_edge_litert.schema_py_generated')
    parsed = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0)
    graph = parsed.subgraphs[0]
    weighted = (schema.BuiltinOperator.CONV_2D, schema.BuiltinOperator.FULLY_CONNECTED)
    operators = [each for each in graph.operators if parsed.operatorCodes[each.opcodeIndex].builtinCode in weighted]
    for layer, operator in zip(layers, operators, strict=True):
        tensors = [graph.tensors[index] for index in operator.inputs[1:]]
        kernel, bias = (np.frombuffer(parsed.buffers[t.buffer].data, np.float32).reshape(t.shape) for t in tensors)
        layer.kernel.assign(np.moveaxis(kernel, 0, -1))
        layer.bias.assign(bias)
    first = layers[0]  # The converter folded the frames' scaling, x / 255 - 0.5, into this layer.
    first.kernel.assign(255 * first.kernel)
    first.bias.assign_add(0.5 * tf.reduce_sum(first.kernel, [0, 1, 2]))
