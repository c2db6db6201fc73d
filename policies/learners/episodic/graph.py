"""What followed each action in each remembered state, and the values that this implies."""

import heapq
import sys
from collections.abc import Mapping

import numpy as np

END = -1  # The state after a termination, whose value is 0.


class Graph:
    """States are numbered from 0 to `capacity`. Values are kept up by prioritised sweeping (Moore and Atkeson, 1993).

    Attributes:
        q: [capacity, actions]: the mean reward and the discounted value of what followed, or `optimism` if nothing has.
        tried: [capacity, actions]: whether anything has.
    """

    def __init__(self, capacity: int, actions: int, discount: float, optimism: float, threshold: float) -> None:
        self._discount, self._optimism, self._threshold = discount, optimism, threshold
        self.q = np.full((capacity, actions), optimism, np.float64)
        self.tried = np.zeros((capacity, actions), bool)
        self._passed = [optimism] * capacity + [0.0]  # The values that predecessors' Qs are made of. The last is END's.
        # (state, action) -> next state -> [count, total reward]
        self._edges: dict[tuple[int, int], dict[int, list[float]]] = {}
        self._into: dict[int, set[tuple[int, int]]] = {}
        self._queue: list[tuple[float, int]] = []

    def add(self, state: int, action: int, reward: float, following: int) -> None:
        tally = self._edges.setdefault((state, action), {}).setdefault(following, [0, 0.0])
        tally[0] += 1
        tally[1] += reward
        self._into.setdefault(following, set()).add((state, action))
        self._back_up(state, action)

    def sweep(self, budget: int) -> int:
        """Passes back the largest changes of value, for up to that many states. Returns how many it did."""
        done = 0
        while self._queue and done < budget:
            _, state = heapq.heappop(self._queue)
            value = self._value(state)
            if abs(value - self._passed[state]) > self._threshold:
                self._passed[state] = value
                for pair in sorted(self._into.get(state, ())):
                    self._back_up(*pair)
                done += 1
        return done

    def forget(self, state: int) -> None:
        """Leaves it as new. An action that led only there counts as untried again."""
        for action in range(self.q.shape[1]):
            for following in self._edges.pop((state, action), ()):
                self._into[following].discard((state, action))
        self.q[state] = self._passed[state] = self._optimism
        self.tried[state] = False
        for pair in sorted(self._into.pop(state, ())):
            del self._edges[pair][state]
            if not self._edges[pair]:
                del self._edges[pair]
            self._back_up(*pair)

    def sober_q(self) -> np.ndarray:
        """What `q` would settle to with no optimism."""
        capacity, actions = self.q.shape
        sober = Graph(capacity, actions, self._discount, 0.0, self._threshold)
        sober._edges, sober._into = self._edges, self._into
        for pair in sorted(self._edges):
            sober._back_up(*pair)
        sober.sweep(sys.maxsize)
        return sober.q

    def transitions(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the edges' [E, 3] states, actions and next states, and their [E, 2] counts and total rewards."""
        rows = [(*pair, state, *tally) for pair, after in self._edges.items() for state, tally in after.items()]
        table = np.array(rows, np.float64).reshape(-1, 5)
        return table[:, :3].astype(np.int64), table[:, 3:]

    def draw(self, state: int, rng: np.random.Generator) -> tuple[int, float, int] | None:
        """Returns an action tried there, its mean reward and a state that followed: another one, if any did."""
        actions = range(self.q.shape[1])
        known = [(action, *each) for action in actions for each in self._edges.get((state, action), {}).items()]
        choices = [each for each in known if each[1] != state] or known
        if not choices:
            return None
        action, following, (count, total) = choices[rng.integers(len(choices))]
        return action, total / count, following

    def arrays(self) -> dict[str, np.ndarray]:
        edges, tallies = self.transitions()
        queue = np.array(self._queue, np.float64).reshape(-1, 2)
        return {'q': self.q, 'passed': np.array(self._passed), 'edges': edges, 'tallies': tallies, 'queue': queue}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.q, self._passed = arrays['q'], arrays['passed'].tolist()
        self._queue = [(priority, int(state)) for priority, state in arrays['queue'].tolist()]
        self._edges, self._into = {}, {}
        self.tried[:] = False
        for (state, action, following), tally in zip(arrays['edges'].tolist(), arrays['tallies'].tolist(), strict=True):
            self._edges.setdefault((state, action), {})[following] = tally
            self.tried[state, action] = True
            self._into.setdefault(following, set()).add((state, action))

    def _value(self, state: int) -> float:
        return max(self.q[state].tolist())

    def _back_up(self, state: int, action: int) -> None:
        count = total = 0.0
        for following, (times, rewards) in self._edges.get((state, action), {}).items():
            count += times
            total += rewards + times * self._discount * self._passed[following]
        self.q[state, action] = total / count if count else self._optimism
        self.tried[state, action] = count > 0
        change = abs(self._value(state) - self._passed[state])
        if change > self._threshold:
            heapq.heappush(self._queue, (-change, state))
