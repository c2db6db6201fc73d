"""Reads the parameters of the distributions that TF-Agents policies return, and refuses any that we cannot sample."""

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
    """Tensors by their role, each with the batch axis first.

    Attributes:
        bijector: what follows the Gaussian, if anything. It remains to check that it is tanh stretched to the bounds.
    """

    tensors: dict[str, Tensor]
    bijector: Any = None


def parameters_of(distribution: Any, model: str) -> Parameters:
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
    return UsageError(
        f'{model} returns a {what}, and pixelroll samples only a Categorical, or a diagonal Gaussian that is plain or '
        'squashed to its action spec by tanh; save the GreedyPolicy of it, or wrap it in a module:factory.'
    )


def _unwrapped(distribution: Any) -> Any:
    while isinstance(distribution, _tfp.distributions.Independent):
        distribution = distribution.distribution
    return distribution


def _gaussian(distribution: Any) -> dict[str, Tensor] | None:
    if isinstance(distribution, _tfp.distributions.Normal | _tfp.distributions.MultivariateNormalDiag):
        return {'mean': distribution.mean(), 'std': distribution.stddev()}
    return None


def _parts(bijector: Any) -> list[Any]:
    if type(bijector).__name__ in ('Chain', '_Chain'):
        return [part for each in bijector.bijectors for part in _parts(each)]
    return [bijector]
