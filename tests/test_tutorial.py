"""Runs the tutorial as it is, in a real Jupyter kernel that is reached through Unix sockets."""

import re
import tempfile

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from pixelroll import datasets
from tests.support import CHILD_ENV, ROOT

TUTORIAL = ROOT / 'docs' / 'tutorial.ipynb'


def test_the_tutorial_is_stored_without_outputs():
    notebook = nbformat.read(TUTORIAL, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get('outputs') or cell.get('execution_count') for cell in notebook.cells)


def test_the_tutorial_runs_and_its_policy_learns(tmp_path):
    notebook = nbformat.read(TUTORIAL, as_version=4)
    with tempfile.TemporaryDirectory() as sockets:  # A socket's path must be short.
        manager = AsyncKernelManager(transport='ipc', ip=f'{sockets}/k', connection_file=f'{sockets}/kernel.json')
        client = NotebookClient(notebook, km=manager, timeout=900, startup_timeout=120)
        client.execute(cwd=str(tmp_path), env=CHILD_ENV | {'IPYTHONDIR': sockets}, cleanup_kc=True)
    nbformat.write(notebook, tmp_path / 'executed.ipynb')

    outputs = [output for cell in notebook.cells for output in cell.get('outputs', ())]
    printed = ''.join(output.get('text', '') for output in outputs)
    assert sum('image/png' in output.get('data', {}) for output in outputs) == 2
    assert int(re.search(r'behaviour cloning: (\d+)', printed)[1]) > 600  # Random actions score about 40.
    assert int(re.search(r'linear controller: (\d+)', printed)[1]) > 950
    assert datasets.load(tmp_path / 'data/balance').returns.min() > 900
