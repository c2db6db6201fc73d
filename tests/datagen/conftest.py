import sys

import pytest

from tests.datagen import outside


@pytest.fixture
def outside_modules(tmp_path, monkeypatch):
    """Makes the current directory a folder that holds a user's modules, none of them imported yet."""
    monkeypatch.chdir(outside.write_modules(tmp_path))
    monkeypatch.setattr(sys, 'path', list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get('__file__')).startswith(str(tmp_path)):
            del sys.modules[name]
