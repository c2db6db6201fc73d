"""The hyperparameters and presets of episodic control."""

import dataclasses
import math

from ...datagen.core.errors import require_choice, require_int
from .checks import at_least, within
from .experience import StepSettings
from .network import NetworkSettings
from .preset import Preset

EMBEDDINGS = ('contrastive', 'infonce', 'attention', 'vae', 'bisimulation')
TERMS = ('value', 'transition', 'neighbor', 'causality', 'product')  # Extra losses, each with a `<term>_weight`.


@dataclasses.dataclass(frozen=True)
class EpisodicSettings:
    """The hyperparameters of episodic control, which keeps Q-values in a table of states with learned keys.

    Attributes:
        capacity: the most states that the table holds.
        optimism: while collecting, the Q-value of an action that has not been tried in a state.
        threshold: a change of a state's value is backed up to its predecessors if it is larger than this.
        sweeps: the most backups for each step.
        key_size: the length of a state's key.
        neighbors: how many of the nearest states are averaged to estimate the Q-values of a new state.
        match_distance: two keys that are nearer than this count as the same state.
        epsilon: the probability of a uniformly random action while collecting.
        temperature: the policy's logits are Q / temperature.
        embedding: the loss that trains the keys, one of `EMBEDDINGS`.
        positive: the positive example of a contrastive loss: the next frame, an augmented copy, or both.
        warmup_steps: the agent steps before the keys are first trained.
        train_every: the agent steps between two updates of the key network.
        rekey_every: the agent steps between two recomputations of the stored keys.
        negatives: the negative examples for each positive one, with the `infonce` embedding.
        beta: the weight of the VAE's KL divergence.
    """

    capacity: int = 100_000
    discount: float = 0.99
    optimism: float = 0.0
    threshold: float = 5e-5
    sweeps: int = 100
    key_size: int = 32
    neighbors: int = 4
    match_distance: float = 1e-4
    epsilon: float = 0.1
    temperature: float = 1e-3
    embedding: str = 'contrastive'
    positive: str = 'successor'
    batch_size: int = 32
    learning_rate: float = 1e-4
    warmup_steps: int = 2000
    train_every: int = 4
    rekey_every: int = 10_000
    negatives: int = 10
    beta: float = 4.0
    value_weight: float = 0.0
    transition_weight: float = 0.0
    neighbor_weight: float = 0.0
    causality_weight: float = 0.0
    product_weight: float = 0.0

    def __post_init__(self) -> None:
        require_choice('embedding', self.embedding, EMBEDDINGS)
        require_choice('positive', self.positive, ('successor', 'augmentation', 'both'))
        at_least(20, self, 'capacity')
        at_least(2, self, 'batch_size')
        at_least(1, self, 'sweeps', 'key_size', 'train_every', 'rekey_every', 'negatives')
        at_least(0, self, 'warmup_steps')
        require_int('neighbors', self.neighbors, 1, self.capacity)
        if self.embedding == 'infonce':
            require_int('negatives', self.negatives, 1, self.batch_size - 1)  # They come from the batch.
        within(0, 0.9999, self, 'discount')
        within(0, 1, self, 'epsilon', 'learning_rate')
        within(1e-9, math.inf, self, 'temperature', 'threshold')
        within(1e-5, math.inf, self, 'match_distance')  # Above the rounding error of one frame's key.
        within(0, math.inf, self, 'optimism', 'beta', *(f'{term}_weight' for term in TERMS))


PRESETS = {
    'cpu': Preset(
        NetworkSettings('coarse', projection=0, hidden=(128,)),
        StepSettings(num_envs=8),
        EpisodicSettings(capacity=10_000, optimism=1.0, epsilon=0.05, learning_rate=3e-4, train_every=32),
    ),
    'paper': Preset(NetworkSettings('impala', projection=0, hidden=(256,)), StepSettings(1), EpisodicSettings()),
}
