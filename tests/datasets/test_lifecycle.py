"""What resuming a dataset tells the user."""

import dataclasses
import pathlib
import shutil

import pytest

from pixelroll.datasets.storage import lifecycle
from pixelroll.datasets.storage import store as stores

VERSION_1 = pathlib.Path(__file__).parent / 'fixtures/version_1/control_numpy'


@pytest.mark.parametrize(('libraries', 'warns'), [({'arithmetic': 'not recorded then'}, False), ({'numpy': '0'}, True)])
def test_only_what_the_manifest_recorded_counts_as_another_machine(tmp_path, monkeypatch, libraries, warns):
    store = stores.find(shutil.copytree(VERSION_1, tmp_path / VERSION_1.name))
    made = store.manifest.provenance
    here = dataclasses.replace(made, libraries=made.libraries | libraries)
    warnings = []
    monkeypatch.setattr(lifecycle._log, 'warning', lambda message, *_: warnings.append(message))
    lifecycle.begin(store.folder, dataclasses.replace(store.manifest, provenance=here))
    assert ['begun on another' in each for each in warnings] == [True] * warns
