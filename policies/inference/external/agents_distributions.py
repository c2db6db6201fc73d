"""Extracts the parameters of the distributions that TF-Agents policies return, and refuses unsupported ones."""

import dataclasses
import importlib
from typing import Any

from ....datagen.core.errors import UsageError
from ...framework import Tensor, agents

_squashed: Any = agents('distributions.utils').SquashToSpecNormal
_tfp: Any = importlib.import_module('tensorflow_probability')
_SQUASH_PARTS = ('Tanh', 'Shift', 'Scale')


@dataclasses.dataclass(frozen=True)
class Parameters:
    """A distribution's parameters.

    Attributes:
        tensors: by role ('logits', 'mean', 'std' or 'actions'), each with the batch axis first.
        bijector: the transformation of a Gaussian, if any. The caller must check that it is tanh scaled to the action
            bounds.
    """

    tensors: dict[str, Tensor]
    bijector: Any = None


def parameters_of(distribution: Any, model: str) -> Parameters:
    """Returns the parameters of a TensorFlow Probability distribution. `model` names its source in errors.

    Raises:
        UsageError: unless it is deterministic, categorical, or a diagonal Gaussian that is plain or squashed by tanh.
    """
    kinds = _tfp.distributions
    distribution = _unwrapped(distribution)
    if isinstance(distribution, kinds.Deterministic | kinds.VectorDeterministic):
        return Parameters({'actions': distribution.loc})
    if isinstance(distribution, kinds.Categorical):
        return Parameters({'logits': distribution.logits_parameter()})
    if gaussian := _gaussian(distribution):
        return Parameters(gaussian)
    if isinstance(distribution, _squashed):
        distribution = distribution._squashed_distribution
    if hasattr(distribution, 'bijector'):  # Around TF-Agents' own tanh it is no instance of TransformedDistribution.
        gaussian = _gaussian(_unwrapped(distribution.distribution))
        if gaussian and all(type(part).__name__ in _SQUASH_PARTS for part in _parts(distribution.bijector)):
            return Parameters(gaussian, distribution.bijector)
    raise unsupported(type(distribution).__name__, model)


def unsupported(what: str, model: str) -> UsageError:
    """Returns the error for a model whose distribution, described by `what`, cannot be sampled."""
    return UsageError(
        f'{model} returns a {what}, and pixelroll samples only a Categorical, or a diagonal Gaussian that is plain or '
        'squashed to its action spec by tanh; save the GreedyPolicy of it, or wrap it in a module:factory.'
    )


def _unwrapped(distribution: Any) -> Any:
    """Returns the distribution inside any `Independent` wrappers."""
    while isinstance(distribution, _tfp.distributions.Independent):
        distribution = distribution.distribution
    return distribution


def _gaussian(distribution: Any) -> dict[str, Tensor] | None:
    """Returns the mean and std of a diagonal Gaussian, or None for any other distribution."""
    if isinstance(distribution, _tfp.distributions.Normal | _tfp.distributions.MultivariateNormalDiag):
        return {'mean': distribution.mean(), 'std': distribution.stddev()}
    return None


def _parts(bijector: Any) -> list[Any]:
    """Flattens a chain of bijectors into a list."""
    if type(bijector).__name__ in ('Chain', '_Chain'):
        return [part for each in bijector.bijectors for part in _parts(each)]
    return [bijector]
