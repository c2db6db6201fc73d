import importlib
import sys

import pytest

from pixelroll import datagen
from pixelroll.datagen.core import lookup, source_files, user_modules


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


@pytest.mark.parametrize(
    ('first_import', 'edited'),
    [(lookup.find, 'mine'), (lookup.find, 'my_sizes'), (lambda _: importlib.import_module('mine'), 'mine')],
    ids=['its file', 'a file that it imports', 'imported by the user'],
)
def test_a_module_that_was_edited_after_its_import_is_refused(outside_modules, monkeypatch, first_import, edited):
    monkeypatch.setattr(sys, 'dont_write_bytecode', False)
    monkeypatch.syspath_prepend(outside_modules)
    (outside_modules / 'mine.py').write_text('from my_sizes import SIZE')
    (outside_modules / 'my_sizes.py').write_text('SIZE = 1')
    first_import('mine:SIZE')
    (outside_modules / f'{edited}.py').write_text('SIZE = 20')
    for use in (lookup.find, lookup.source_digest):
        with pytest.raises(datagen.UsageError, match=f'{edited} was edited.*restart Python'):
            use('mine:SIZE')
    for name in ('my_sizes', 'mine'):
        importlib.reload(sys.modules[name])
    assert lookup.find('mine:SIZE') == 20


def test_a_new_comment_needs_no_restart(outside_modules):
    stripes = lookup.find('stripes:Stripes')
    path = outside_modules / 'stripes.py'
    path.write_text(f'# A comment.\n{path.read_text()}')
    assert lookup.find('stripes:Stripes') is stripes


LAB = {
    'lab/__init__.py': '',
    'lab/task.py': 'import numpy\nfrom . import rewards\ndef make():\n    import lab.late.parts, nowhere',
    'lab/rewards.py': 'from lab_sizes import SIZE',
    'lab/late/__init__.py': 'raise SystemExit',
    'lab/late/parts.py': 'from .. import task\nfrom ..wheels import WHEEL',
    'lab/wheels.py': 'WHEEL = 1',
    'lab/plots.py': '',
    'lab_sizes.py': 'SIZE = 1',
}


@pytest.mark.parametrize('installed', [False, True])
def test_a_digest_covers_the_users_modules_that_a_module_imports(outside_modules, monkeypatch, request, installed):
    request.addfinalizer(user_modules.is_library.cache_clear)  # Other tests have a `lab` too, which is no library.
    record = {'lab-1.0.dist-info/RECORD': ''.join(f'{name},,\n' for name in LAB)} if installed else {}
    for name, text in (LAB | record).items():
        (outside_modules / name).parent.mkdir(exist_ok=True)
        (outside_modules / name).write_text(text)
    monkeypatch.syspath_prepend(outside_modules)
    user_modules.is_library.cache_clear()
    first = lookup.source_digest('lab.task:make')
    assert user_modules.is_library('lab_sizes') == installed
    assert list(source_files.imported_by('lab.task')) == ['lab.late.parts', 'lab.rewards', 'lab.wheels', 'lab_sizes']
    (outside_modules / 'lab/plots.py').write_text('COLOUR = 1')
    assert lookup.source_digest('lab.task:make') == first
    (outside_modules / 'lab/wheels.py').write_text('WHEEL = 2')
    assert lookup.source_digest('lab.task:make') != first
    (outside_modules / 'lab_sizes.py').write_text('SIZE = 20')
    with pytest.raises(datagen.UsageError, match='lab_sizes was edited'):
        lookup.source_digest('lab.task:make')


def test_a_library_is_recognised_in_any_folder(tmp_path, monkeypatch):
    files = {
        'cluster/site-packages/in_site/__init__.py': '',
        'target/in_target/__init__.py': '',
        'target/one_file.py': '',
        'target/things-1.0.dist-info/RECORD': 'in_target/__init__.py,,\none_file.py,,\n',
        'target/beside_them.py': '',
        'project/editable/__init__.py': '',
        'project/editable.egg-info/top_level.txt': 'editable',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for folder in ('cluster/site-packages', 'target', 'project'):
        monkeypatch.syspath_prepend(tmp_path / folder)
    assert all(map(user_modules.is_library, ('in_site', 'in_target.part', 'one_file', 'numpy', 'os', 'json')))
    assert not any(map(user_modules.is_library, ('beside_them', 'editable', '__main__')))
