"""The architecture: which folder may import which, and what light processes may load."""

import ast
import graphlib
import subprocess
import sys
import tomllib

import pytest

from tests.support import CARTPOLE, FORMATS, NUMPY, ROOT

# A module may import from its own line and from the lines above it. A package's `__init__` is its last line.
LAYERS = """
datagen.core
datagen.rendering
datagen.distractors
datagen.envs
datagen.rollouts
datagen.gym_envs
datagen
datasets.metadata
datasets.formats
datasets.storage
datasets.reading
datasets.exchange
datasets.card
datasets
policies.framework
policies.extras
policies.explorer
policies.inference
policies.zoo
policies.settings
policies.learners
policies.experience
policies.representation
policies.training
policies
pipelines.runtime
pipelines.operations
pipelines.catalog
pipelines.benchmarking
pipelines.api
pipelines
pipelines.commands
pipelines.cli
pipelines.__main__
datasets.tfds
""".split()  # noqa: SIM905
PACKAGES = ['datagen', 'datasets', 'policies', 'pipelines']
MODULES = {
    '.'.join(path.relative_to(ROOT).with_suffix('').parts).removesuffix('.__init__'): path
    for package in PACKAGES
    for path in (ROOT / package).rglob('*.py')
}


def imports_of(module):
    """Our modules that this one imports, inside functions too."""
    folder = MODULES[module].relative_to(ROOT).parts[:-1]
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = [*folder[: len(folder) - node.level + 1], *filter(None, [node.module])]
            for alias in node.names:
                submodule = '.'.join([*base, alias.name])
                found.add(submodule if submodule in MODULES else '.'.join(base))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            assert not {name.partition('.')[0] for name in names} & {'pixelroll', *PACKAGES}, f'{module}: not relative'
    return found


def layer_of(module):
    name = '.'.join(module.split('.')[:2])
    assert name in LAYERS, f'{name} has no place in LAYERS'
    return LAYERS.index(name)


def loaded_by(program):
    report = "; import sys; print(*{name.partition('.')[0] for name in sys.modules})"
    return set(subprocess.check_output([sys.executable, '-P', '-c', program + report], text=True).split())


def test_imports_between_folders_run_one_way():
    edges = [(module, imported) for module in MODULES for imported in imports_of(module)]
    assert ('datagen.rollouts.rollout', 'datagen.core.episode') in edges
    assert [edge for edge in edges if layer_of(edge[1]) > layer_of(edge[0])] == []


def test_no_modules_import_each_other_in_a_cycle():
    order = graphlib.TopologicalSorter({module: imports_of(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)  # A cycle raises CycleError, which names its modules.


def test_only_the_command_line_knows_about_flags():
    users = [module for module, path in MODULES.items() if 'import flags' in path.read_text()]
    assert users and all(module.startswith(('pipelines.cli', 'pipelines.commands')) for module in users)


def test_every_package_is_listed_for_the_wheel():
    folders = {path.parent.relative_to(ROOT) for path in MODULES.values()}
    listed = tomllib.loads((ROOT / 'pyproject.toml').read_text())['tool']['setuptools']['packages']
    assert set(listed) == {'.'.join(('pixelroll', *folder.parts)) for folder in folders}


@pytest.mark.parametrize('format', FORMATS)
def test_reading_loads_nothing_heavy(made, format):
    loaded = loaded_by(f'from pixelroll import datasets; datasets.load({str(made(*CARTPOLE, format))!r})[0]')
    heavy = {'tensorflow', 'tensorflow_datasets', 'apache_beam', 'numba', 'mujoco', 'dm_control', 'procgen'}
    assert 'numpy' in loaded and not loaded & {*heavy, 'matplotlib'}


def test_a_worker_that_runs_a_zoo_policy_loads_no_tensorflow_beam_or_opengl(made):
    path = made('--env_name=pixels-dm-cartpole-swingup', '--distractor=easy', '--num_episodes=1', NUMPY)
    loaded = loaded_by(
        'from pixelroll.pipelines.operations.episode_collector import CollectedEpisodes; '
        'from pixelroll.datasets.storage import store; from pixelroll.policies.inference.loading import resolve; '
        f"manifest = store.find({str(path)!r}).manifest; source = resolve('zoo:state', manifest.env.env_name); "
        "CollectedEpisodes(manifest.env, (source,)).open(manifest)[1](('train', 0))"
    )
    assert 'ai_edge_litert' in loaded and not loaded & {'tensorflow', 'apache_beam', 'OpenGL'}


def test_a_command_of_one_shard_leaves_the_simulator_to_its_worker_and_loads_no_tfds_or_beam(tmp_path):
    words = ['generate', '--env_name=pixels-dm-cartpole-swingup', '--num_episodes=1', f'--save_dir={tmp_path}']
    loaded = loaded_by(f'import sys; from pixelroll.pipelines import cli; sys.exit = id; cli.main({words})')
    assert list(tmp_path.glob('*/*/dataset_info.json'))
    assert not loaded & {'mujoco', 'llvmlite', 'ai_edge_litert', 'tensorflow_datasets', 'apache_beam'}
