import collections
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixelroll.datagen import UsageError
from pixelroll.datasets.metadata.plan import Behavior, Plan


def plan(weights=(1,), per_shard=3, **options):
    return Plan(0, tuple(Behavior('p', 'd', 'a', weight) for weight in weights), per_shard, **options)


@given(st.lists(st.integers(1, 30).map(lambda tenths: tenths / 10), min_size=1, max_size=8))
def test_shares_hold_to_within_one_for_every_prefix(weights):
    mixture, counts = plan(weights, num_episodes=1), collections.Counter()
    for played in range(1, 400):
        counts[mixture.behavior(played - 1)] += 1
        assert all(abs(counts[at] - played * weight / sum(weights)) < 1 for at, weight in enumerate(weights))


@pytest.mark.parametrize('weights', [(1, 1), (1, 2), (1, 2, 4)])
@pytest.mark.parametrize('length', [1, 70])
def test_shares_hold_across_shards_that_count_steps(weights, length):
    made, ids = plan(weights, per_shard=1, total_steps=4100), []
    for shard_target in itertools.starmap(made.shard_target, made.shard_ids()):
        count = next(count for count in itertools.count() if shard_target.met(count, count * length))
        ids += range(shard_target.first_id, shard_target.first_id + count)
    counts = collections.Counter(map(made.behavior, ids))
    assert ids == sorted(set(ids))
    assert [counts[at] * sum(weights) for at in range(len(weights))] == [len(ids) * weight for weight in weights]


@given(st.integers(1, 200), st.integers(1, 20))
def test_shards_hold_each_id_once_in_order(total, per_shard):
    made = plan(per_shard=per_shard, num_episodes=total)
    quotas = [made.shard_target(*shard_id) for shard_id in made.shard_ids()]
    assert [shard_target.first_id + at for shard_target in quotas for at in range(shard_target.episodes)] == list(
        range(total)
    )


@given(st.integers(1, 5000), st.integers(1, 5))
def test_step_quotas_add_up_and_their_ids_cannot_meet(total, per_shard):
    made = plan(per_shard=per_shard, total_steps=total)
    quotas = [made.shard_target(*shard_id) for shard_id in made.shard_ids()]
    assert sum(shard_target.steps for shard_target in quotas) == total
    assert all(one.first_id + one.steps <= other.first_id for one, other in itertools.pairwise(quotas))


def test_epsilon_moves_linearly_and_then_stays():
    made = plan(num_episodes=9, epsilon=0.9, epsilon_final=0.1, epsilon_episodes=4)
    assert [made.exploration(at).epsilon for at in range(6)] == pytest.approx([0.9, 0.7, 0.5, 0.3, 0.1, 0.1])


def test_too_many_shards_are_refused():
    with pytest.raises(UsageError, match='limit is 99,999'):
        plan(per_shard=1, num_episodes=100_000)
