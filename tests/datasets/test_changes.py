import json

from pixelroll.datagen.core.changes import Change, describe, diff


def test_settings_that_went_through_json_have_not_changed():
    wanted = {'layers': (64, 64), 'policies': ({'label': 'a', 'size': (1, 2)},), 'env': {'levels': None}}
    assert diff(json.loads(json.dumps(wanted)), wanted) == []
    assert describe([]) == ''


def test_each_changed_setting_is_found_at_any_depth():
    stored = {'seed': 1, 'env': {'name': 'walker', 'camera': {'id': 0}}, 'layers': [64, 64], 'removed': 3}
    wanted = {'added': 'x', 'seed': 2, 'env': {'name': 'walker', 'camera': {'id': 1}}, 'layers': (64, 64, 64)}
    assert diff(stored, wanted) == [
        Change(('seed',), 1, 2),
        Change(('env', 'camera', 'id'), 0, 1),
        Change(('layers',), [64, 64], (64, 64, 64)),
        Change(('removed',), 3, None),
        Change(('added',), None, 'x'),
    ]


def test_a_missing_key_counts_as_none_but_not_as_zero():
    assert diff({}, {'levels': None}) == []
    assert diff({}, {'levels': 0}) == [Change(('levels',), None, 0)]


def test_a_mapping_is_compared_whole_with_anything_else():
    assert diff({'data': None}, {'data': {'digest': 'ab'}}) == [Change(('data',), None, {'digest': 'ab'})]


def test_changes_are_described_by_the_names_that_users_type():
    changes = diff({'seed': 1, 'settings': {'discount': 0.9}}, {'seed': 2, 'settings': {'discount': 0.99}})
    assert describe(changes) == 'seed 1 -> 2; discount 0.9 -> 0.99'
