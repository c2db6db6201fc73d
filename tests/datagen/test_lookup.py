import sys

import pytest

from pixelroll import datagen
from pixelroll.datagen.core import lookup


def test_a_package_in_the_current_directory_is_found_with_its_siblings(outside_modules):
    (outside_modules / 'my_lab').mkdir()
    (outside_modules / 'my_lab' / '__init__.py').write_text('')
    (outside_modules / 'my_lab' / 'looks.py').write_text('from stripes import Stripes as Look')
    assert lookup.find('my_lab.looks:Look').__name__ == 'Stripes'


def test_the_current_directory_never_shadows_an_installed_module(outside_modules, monkeypatch):
    monkeypatch.delitem(sys.modules, 'colorsys', raising=False)
    (outside_modules / 'colorsys.py').write_text('raise SystemExit')
    lookup.find('stripes:Stripes')
    assert lookup.find('colorsys:rgb_to_hsv')(1, 0, 0) == (0, 1, 1)


def test_a_name_that_is_not_found_leaves_pythons_path_alone(outside_modules):
    before = list(sys.path)
    with pytest.raises(datagen.UsageError, match='install it, run from its folder'):
        lookup.find('nowhere:make')
    assert sys.path == before


@pytest.mark.parametrize('name', ['stripes', 'stripes.py', './stripes.py:Stripes', '.stripes:Stripes', 'a:b:c', ':'])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(datagen.UsageError, match='must have the form module:name'):
        lookup.find(name)
