"""The graph of observed transitions between remembered states, and the Q-values that it implies."""

import heapq
import sys
from collections.abc import Mapping

import numpy as np

END = -1  # The state after a termination, whose value is 0.


class Graph:
    """A tabular model of the environment, with Q-values kept current by prioritised sweeping.

    States are numbered from 0 to `capacity` - 1. The sweeping follows Moore and Atkeson (1993).

    Args:
        optimism: the Q-value of an action that has not been tried.
        threshold: changes in a state's value up to this size are not propagated.

    Attributes:
        q: [capacity, actions]: the mean, over observed transitions, of reward + discount * the next state's value.
        tried: [capacity, actions]: whether any transition has been observed.
    """

    def __init__(self, capacity: int, actions: int, discount: float, optimism: float, threshold: float) -> None:
        self._discount = discount
        self._optimism = optimism
        self._threshold = threshold
        self.q = np.full((capacity, actions), optimism, np.float64)
        self.tried = np.zeros((capacity, actions), bool)
        # Each state's value as last propagated to its predecessors. The last entry is END's.
        self._propagated = [optimism] * capacity + [0.0]
        # (state, action) -> next state -> [count, total reward]
        self._edges: dict[tuple[int, int], dict[int, list[float]]] = {}
        # next state -> the (state, action) pairs that have led to it
        self._predecessors: dict[int, set[tuple[int, int]]] = {}
        self._queue: list[tuple[float, int]] = []  # A heap of (minus the change in value, state).

    def add(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Records one transition, and updates the Q-value of its action. `next_state` is END after a termination."""
        tally = self._edges.setdefault((state, action), {}).setdefault(next_state, [0, 0.0])
        tally[0] += 1
        tally[1] += reward
        self._predecessors.setdefault(next_state, set()).add((state, action))
        self._back_up(state, action)

    def sweep(self, budget: int) -> int:
        """Propagates the largest changes in value to predecessors, for up to `budget` states. Returns their number."""
        done = 0
        while self._queue and done < budget:
            _, state = heapq.heappop(self._queue)
            value = self._value(state)
            if abs(value - self._propagated[state]) > self._threshold:
                self._propagated[state] = value
                for pair in sorted(self._predecessors.get(state, ())):
                    self._back_up(*pair)
                done += 1
        return done

    def forget(self, state: int) -> None:
        """Removes a state and its edges. An action that led only to that state counts as untried again."""
        for action in range(self.q.shape[1]):
            for next_state in self._edges.pop((state, action), ()):
                self._predecessors[next_state].discard((state, action))
        self.q[state] = self._propagated[state] = self._optimism
        self.tried[state] = False
        for pair in sorted(self._predecessors.pop(state, ())):
            del self._edges[pair][state]
            if not self._edges[pair]:
                del self._edges[pair]
            self._back_up(*pair)

    def q_without_optimism(self) -> np.ndarray:
        """Returns the [capacity, actions] Q-values that sweeping would converge to if `optimism` were 0."""
        capacity, actions = self.q.shape
        plain = Graph(capacity, actions, self._discount, 0.0, self._threshold)
        plain._edges = self._edges
        plain._predecessors = self._predecessors
        for pair in sorted(self._edges):
            plain._back_up(*pair)
        plain.sweep(sys.maxsize)
        return plain.q

    def transitions(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the edges' [E, 3] states, actions and next states, and their [E, 2] counts and total rewards."""
        rows = [(*pair, state, *tally) for pair, after in self._edges.items() for state, tally in after.items()]
        table = np.array(rows, np.float64).reshape(-1, 5)
        return table[:, :3].astype(np.int64), table[:, 3:]

    def sample_transition(self, state: int, rng: np.random.Generator) -> tuple[int, float, int] | None:
        """Samples one of a state's edges, preferring those that lead to another state.

        Returns:
            The action, its mean reward and the next state; or None if no action has been tried in the state.
        """
        actions = range(self.q.shape[1])
        known = [(action, *each) for action in actions for each in self._edges.get((state, action), {}).items()]
        choices = [each for each in known if each[1] != state] or known
        if not choices:
            return None
        action, next_state, (count, total) = choices[rng.integers(len(choices))]
        return action, total / count, next_state

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the whole graph as arrays, for a checkpoint."""
        edges, tallies = self.transitions()
        queue = np.array(self._queue, np.float64).reshape(-1, 2)
        return {'q': self.q, 'passed': np.array(self._propagated), 'edges': edges, 'tallies': tallies, 'queue': queue}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Replaces the graph with one that `arrays` returned."""
        self.q = arrays['q']
        self._propagated = arrays['passed'].tolist()
        self._queue = [(priority, int(state)) for priority, state in arrays['queue'].tolist()]
        self._edges = {}
        self._predecessors = {}
        self.tried[:] = False
        for (state, action, next_state), tally in zip(
            arrays['edges'].tolist(), arrays['tallies'].tolist(), strict=True
        ):
            self._edges.setdefault((state, action), {})[next_state] = tally
            self.tried[state, action] = True
            self._predecessors.setdefault(next_state, set()).add((state, action))

    def _value(self, state: int) -> float:
        return max(self.q[state].tolist())

    def _back_up(self, state: int, action: int) -> None:
        """Computes one Q-value again from its edges, and queues the state if its value has changed."""
        count = total = 0.0
        for next_state, (times, rewards) in self._edges.get((state, action), {}).items():
            count += times
            total += rewards + times * self._discount * self._propagated[next_state]
        self.q[state, action] = total / count if count else self._optimism
        self.tried[state, action] = count > 0
        change = abs(self._value(state) - self._propagated[state])
        if change > self._threshold:
            heapq.heappush(self._queue, (-change, state))
