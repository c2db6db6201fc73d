"""Turns a model's outputs into a distribution over actions."""

from collections.abc import Mapping

import numpy as np

from ....datagen.core.errors import UsageError, require
from ....datagen.core.policy import Categorical, ClippedNormal, Distribution, SquashedNormal
from .description import MissingSettings
from .network import Network
from .target import Target

_MEANINGS = {
    'logits': 'logits',
    'probabilities': 'probabilities',
    'q_values': 'Q-values, and takes the best',
    'actions': 'one action, with no randomness',
    'tanh': 'a Gaussian that tanh squashes',
    'clip': 'a Gaussian that is clipped to the bounds',
}


class Outputs:
    def __init__(self, network: Network, target: Target, questions: MissingSettings) -> None:
        self._model, self._target, self._squash = questions.model, target, network.squash
        self._role = network.roles[0]
        self._remedy = f'correct "outputs" in {questions.location}, or choose another --env_name or --policy.'
        self._center, self._half = 0.0, 1.0
        if target.bounds is not None and self._units(network, target.bounds, questions) == 'environment':
            low, high = target.bounds
            self._center, self._half = (high + low) / 2, (high - low) / 2

    def __call__(self, outputs: Mapping[str, np.ndarray]) -> Distribution:
        values = {role: np.asarray(array, np.float64).reshape(-1) for role, array in outputs.items()}
        first = values[self._role]
        if self._target.discrete:
            return Categorical(self._logits(first))
        if self._role == 'actions':
            return ClippedNormal((first - self._center) / self._half, np.zeros_like(first))
        with np.errstate(over='ignore'):
            std = values['std'] if 'std' in values else np.exp(values['log_std'])
        if (std < 0).any():
            raise UsageError(f'{self._model} gave a std below 0, so it may be a log_std; {self._remedy}')
        if self._squash == 'tanh':
            return SquashedNormal(first, std)
        return ClippedNormal((first - self._center) / self._half, std / self._half)

    def __str__(self) -> str:
        return _MEANINGS[self._squash or self._role]

    def check(self, outputs: Mapping[str, np.ndarray]) -> None:
        """Holds one step's outputs to the task."""
        size = self._target.action_size
        for role, array in outputs.items():
            sizes = (1,) if role == 'actions' and self._target.discrete else (size, 1) if 'std' in role else (size,)
            kinds = 'fiu' if role == 'actions' and self._target.discrete else 'f'
            require(
                array.size in sizes and array.dtype.kind in kinds,
                f'{self._model} gives {array.dtype} {list(array.shape)} as its {role}, but {self._target.key} takes '
                f'{self._target.actions}; {self._remedy}',
            )
        require(
            'logits' not in outputs or not _are_probabilities(outputs['logits']),
            f'The logits of {self._model} are positive and sum to 1, so they are probabilities; {self._remedy}',
        )
        self(outputs)

    def _units(self, network: Network, bounds: np.ndarray, questions: MissingSettings) -> str:
        if network.own_units:
            return 'environment'
        choices = ('unit',) if network.squash == 'tanh' else ('unit', 'environment')
        if (np.abs(bounds) == 1).all():
            return questions.stated('action_units') or 'unit'
        units = questions.needed('action_units', *choices)
        require(
            units in choices,
            f'A tanh is from -1 to 1, and the actions of {self._target.key} are not; write "action_units": "unit" in '
            f'{questions.location} to stretch it to them.',
        )
        return units

    def _logits(self, values: np.ndarray) -> np.ndarray:
        if self._role == 'logits':
            return values
        if self._role == 'probabilities':
            if not _are_probabilities(values):
                raise UsageError(f'The probabilities of {self._model} are negative or do not sum to 1; {self._remedy}')
            with np.errstate(divide='ignore'):
                return np.log(values)
        if np.isnan(values).any():
            raise UsageError(f'{self._model} gave NaN; its weights are damaged, so use another checkpoint.')
        chosen = np.arange(self._target.action_size) == (values.argmax() if self._role == 'q_values' else values[0])
        if not chosen.any():
            raise UsageError(
                f'{self._model} gave the action {values[0]:g}, but {self._target.key} takes {self._target.actions}; '
                f'{self._remedy}'
            )
        return np.where(chosen, 0.0, -np.inf)


def _are_probabilities(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and abs(values.sum(dtype=np.float64) - 1) < 2e-3)  # Loose enough for float16.
