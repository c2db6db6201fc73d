"""Turns a model's outputs into a distribution over actions."""

from collections.abc import Mapping

import numpy as np

from ....datagen.core.errors import UsageError, require
from ....datagen.core.policy import Categorical, ClippedNormal, Distribution, SquashedNormal
from .description import SettingsReader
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
    """Interprets a network's outputs by their roles. Continuous actions are normalised to [-1, 1]."""

    def __init__(self, network: Network, target: Target, settings: SettingsReader) -> None:
        self._model = settings.model
        self._target = target
        self._squash = network.squash
        self._role = network.roles[0]
        self._remedy = f'correct "outputs" in {settings.location}, or choose another `env_name` or `policy`.'
        self._center = 0.0
        self._half_range = 1.0
        if target.bounds is not None and self._units(network, target.bounds, settings) == 'environment':
            low, high = target.bounds
            self._center = (high + low) / 2
            self._half_range = (high - low) / 2

    def __call__(self, outputs: Mapping[str, np.ndarray]) -> Distribution:
        """Returns the action distribution for one step's outputs, given by role."""
        values = {role: np.asarray(array, np.float64).reshape(-1) for role, array in outputs.items()}
        first = values[self._role]
        if self._target.discrete:
            return Categorical(self._logits(first))
        if self._role == 'actions':
            return ClippedNormal((first - self._center) / self._half_range, np.zeros_like(first))
        with np.errstate(over='ignore'):
            std = values['std'] if 'std' in values else np.exp(values['log_std'])
        if (std < 0).any():
            raise UsageError(f'{self._model} gave a std below 0, so it may be a log_std; {self._remedy}')
        if self._squash == 'tanh':
            return SquashedNormal(first, std)
        return ClippedNormal((first - self._center) / self._half_range, std / self._half_range)

    def __str__(self) -> str:
        return _MEANINGS[self._squash or self._role]

    def check(self, outputs: Mapping[str, np.ndarray]) -> None:
        """Raises UsageError unless one step's outputs have the sizes, dtypes and ranges that the task needs."""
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

    def _units(self, network: Network, bounds: np.ndarray, settings: SettingsReader) -> str:
        """Returns the units of the model's continuous actions: 'environment', or 'unit' for -1 to 1."""
        if network.in_env_units:
            return 'environment'
        choices = ('unit',) if network.squash == 'tanh' else ('unit', 'environment')
        if (np.abs(bounds) == 1).all():
            return settings.get('action_units') or 'unit'
        units = settings.get_required('action_units', *choices)
        require(
            units in choices,
            f'A tanh is from -1 to 1, and the actions of {self._target.key} are not; write "action_units": "unit" in '
            f'{settings.location} to scale it to them.',
        )
        return units

    def _logits(self, values: np.ndarray) -> np.ndarray:
        """Converts a discrete output to logits. Q-values and a fixed action give all the probability to one action."""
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
