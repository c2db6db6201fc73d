"""Finds a TF-Agents policy's graph and weights, as `PolicySaver` and `PolicySavedModelTrigger` lay them out.

ROOT/policies/policy/, greedy_policy/, collect_policy/      SavedModels, with the weights from when they were saved
              checkpoints/policy_checkpoint_<n>/variables/  later weights, for any of them
"""

import pathlib
import posixpath
import re

from ....datagen.core import paths
from ....datagen.core.errors import require
from ...extras import require_agents
from .. import checkpoint
from . import storage
from .description import NAME, Description, SettingsReader
from .network import Network
from .target import Target

GRAPH = 'saved_model.pb'
SPECS = 'policy_specs.pbtxt'
_CHECKPOINT = re.compile(r'policy_checkpoint_([0-9]+)')


class AgentsModel:
    """A SavedModel's graph, with its own weights or those of a checkpoint. It implements `network.Model`.

    Args:
        graph: the SavedModel's folder.
        weights: the same folder, or a `policy_checkpoint_<step>` folder.
        step: that checkpoint's step, or None.
    """

    kind = 'tf_agents'

    def __init__(self, graph: str, weights: str, step: int | None) -> None:
        require(
            checkpoint.exists(f'{graph}/{SPECS}'),
            f"{graph} has no {SPECS}, so TF-Agents' PolicySaver did not write it; save it with that, convert it to "
            'ONNX, or wrap it in a module:factory.',
        )
        self.location = graph if weights == graph else f'{graph}@{step}'
        self.step = step
        self.description = Description.read([f'{graph}/{NAME}', f'{posixpath.dirname(graph)}/{NAME}'])
        self._graph = paths.local_copy(graph)
        self._weights = paths.local_copy(weights)
        variables = _files(self._weights / 'variables', 'variables.*')
        require(variables, f'{weights} has no variables folder with weights in it; copy the whole folder.')
        files = [self._graph / GRAPH, self._graph / SPECS, *_files(self._graph / 'assets', '[!.]*'), *variables]
        self.digest = self.description.digest_with(storage.read(str(path)) for path in files)

    def load(self, target: Target, settings: SettingsReader) -> Network:
        """Loads the model into TensorFlow.

        Raises:
            UsageError: if no checkpoint was chosen, and one exists that is newer than the SavedModel's own weights.
        """
        require_agents('A SavedModel policy')
        from .agents_network import AgentsNetwork

        has_own_weights = self._weights == self._graph
        weights = None if has_own_weights else self._weights
        network = AgentsNetwork(self._graph, self._graph / SPECS, weights, target, settings)
        if has_own_weights and (steps := checkpoints_of(self.location)):
            newest = max(steps)
            require(
                network.train_step >= newest,
                f'{self.location} has the weights that were saved with its graph, which may be from before training. '
                f"For its newest checkpoint, give `policy='{self.location}@{newest}'`. For its own weights, copy it "
                'to a folder without checkpoints.',
            )
        return network


def find(location: str, step: int | None) -> AgentsModel | None:
    """Finds the TF-Agents model at a path or URL.

    Args:
        location: a SavedModel, a checkpoint, or a folder above them.
        step: the checkpoint to use. None means a SavedModel's own weights, or a folder's newest checkpoint.

    Returns:
        The model, or None if `location` holds no TF-Agents model.
    """
    if match := _CHECKPOINT.fullmatch(posixpath.basename(location)):
        own_step = int(match[1])
        require(
            step in (None, own_step),
            f'{location} is the checkpoint of step {own_step}, not {step}; give the folder above.',
        )
        return AgentsModel(_graph_for(location), location, own_step)
    if _is_graph(location):
        if step is None:
            return AgentsModel(location, location, None)
        steps = checkpoints_of(location)
        require(steps, f'There is no policy_checkpoint_<n> folder in or beside {location}; leave `ckpt_timesteps` out.')
        return AgentsModel(location, _checkpoint_at(location, steps, step), step)
    for folder in (location, f'{location}/policies'):
        if steps := _checkpoints_in(folder):
            return find(_checkpoint_at(location, steps, max(steps) if step is None else step), None)
        graphs = _graphs_in(folder)
        require(not graphs, f'{folder} holds the SavedModels {_listed(graphs)}; give one of them as `policy`.')
    return None


def checkpoints_of(graph: str) -> dict[int, str]:
    """Returns the checkpoint folders by step: those inside a SavedModel's folder, or else those beside it."""
    return _checkpoints_in(graph) or _checkpoints_in(posixpath.dirname(graph))


def _checkpoints_in(folder: str) -> dict[int, str]:
    """Returns the checkpoint folders by step, from `folder` and its `checkpoints` subfolder."""
    found: dict[int, str] = {}
    for parent in (folder, f'{folder}/checkpoints'):
        for match in filter(None, map(_CHECKPOINT.fullmatch, storage.names(parent))):
            path = f'{parent}/{match[0]}'
            first = found.setdefault(int(match[1]), path)
            require(first == path, f'{first} and {path} are checkpoints of the same step; move one away.')
    return found


def _checkpoint_at(location: str, steps: dict[int, str], step: int) -> str:
    """Returns the checkpoint folder of `step`, or raises an error that lists the steps that exist."""
    listed = ', '.join(map(str, sorted(steps)))
    require(step in steps, f'{location} has no checkpoint of step {step}; choose from {listed}.')
    return steps[step]


def _graph_for(weights: str) -> str:
    """Returns the SavedModel that a checkpoint's weights go into when the user has named none.

    That is `policy`, which `PolicySavedModelTrigger` takes its checkpoints from. For DQN it is `greedy_policy`, because
    there `policy` samples the softmax of the Q-values, which is not how the agent acts.
    """
    if _is_graph(weights):
        return weights
    folder = posixpath.dirname(weights)
    if posixpath.basename(folder) == 'checkpoints' and not _is_graph(folder) and not _graphs_in(folder):
        folder = posixpath.dirname(folder)
    graphs = [folder] if _is_graph(folder) else _graphs_in(folder)
    if f'{folder}/policy' in graphs:
        is_dqn = f'{folder}/greedy_policy' in graphs and _has_q_network(f'{folder}/policy')
        graphs = [f'{folder}/greedy_policy' if is_dqn else f'{folder}/policy']
    require(graphs, f'{weights} holds only weights; put the SavedModel that they are for in {folder}/policy.')
    require(
        len(graphs) == 1,
        f'{weights} could be for any of {_listed(graphs)}; give one of those as `policy`, with `ckpt_timesteps`.',
    )
    require(
        weights in checkpoints_of(graphs[0]).values(),
        f'{graphs[0]} has checkpoints of its own, so {weights} may not be for it; move that among them.',
    )
    return graphs[0]


def _has_q_network(graph: str) -> bool:
    """PolicySaver stores a policy's attributes by name, and a Q-policy keeps its network in `_q_network`."""
    return b'_q_network' in storage.read(f'{graph}/{GRAPH}')


def _is_graph(folder: str) -> bool:
    return checkpoint.exists(f'{folder}/{GRAPH}')


def _graphs_in(folder: str) -> list[str]:
    names = (name for name in storage.names(folder) if not _CHECKPOINT.fullmatch(name))
    return [f'{folder}/{name}' for name in names if _is_graph(f'{folder}/{name}')]


def _listed(graphs: list[str]) -> str:
    return ', '.join(map(posixpath.basename, graphs))


def _files(folder: pathlib.Path, pattern: str) -> list[pathlib.Path]:
    return sorted(path for path in folder.rglob(pattern) if path.is_file())
