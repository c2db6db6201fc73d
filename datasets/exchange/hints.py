"""The options with which a user tells an import how to read ambiguous files."""

import dataclasses

from ...datagen.core.errors import require, require_choice, require_int

CHOICES = {
    'alignment': ('dreamer', 'dreamerv3', 'rlds'),
    'autoreset': ('none', 'same_step', 'next_step'),
    'episode_end': ('terminated', 'truncated'),
    'zero_final': ('real', 'missing'),
}
# The formats that read each hint. Every format reads the others.
_FORMATS = {
    'alignment': ('dreamer', 'exorl', 'rlds'),
    'autoreset': ('minari', 'dreamer', 'exorl', 'd4rl', 'transitions'),
    'episode_end': ('dreamer', 'exorl', 'gen_dgrl', 'rlds', 'transitions'),
    'keep_last_step': ('rlds', 'dreamer', 'exorl', 'd4rl', 'transitions'),
    'splits': ('rlds',),
    'time_limit': ('d4rl', 'transitions'),
    'zero_final': ('rlds', 'tf_agents', 'd4rl', 'transitions'),
}


@dataclasses.dataclass(frozen=True)
class Hints:
    """How to read an ambiguous source. Each field is an argument of an import; None means "infer it from the files".

    Attributes:
        alignment: what a row holds beside its observation: the action and reward that led to it ('dreamer'), the
            action taken on it and the reward that led to it ('dreamerv3'), or the action taken on it and the reward
            that followed ('rlds').
        autoreset: how the environment began an episode when nobody called `reset`, in Gymnasium's terms.
        episode_end: how episodes ended, where the source does not say.
        keep_last_step: whether the step that is marked as an episode's last holds a real action and reward.
        skip_observations: the source's names of observations to leave out.
        splits: the source's training split, and optionally its test split.
        time_limit: the number of steps after which an episode was cut, where the source does not mark that.
        zero_final: what a final observation of all zeros is.
    """

    alignment: str | None = None
    autoreset: str | None = None
    episode_end: str | None = None
    keep_last_step: bool | None = None
    skip_observations: tuple[str, ...] | None = None
    splits: tuple[str, ...] | None = None
    time_limit: int | None = None
    zero_final: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)
        if self.time_limit is not None:
            require_int('time_limit', self.time_limit, 1)
        if self.splits is not None:
            distinct = len(set(self.splits)) == len(self.splits)
            valid = distinct and len(self.splits) in (1, 2)
            require(valid, '`splits` takes a training split, and optionally a different test split.')

    def check_apply_to(self, format: str) -> None:
        """Raises UsageError for a hint that the format's reader would ignore."""
        for name, formats in _FORMATS.items():
            applies = getattr(self, name) is None or format in formats
            require(applies, f'`{name}` is for {", ".join(formats)}, and this is {format}; leave it out.')

    def flags(self) -> tuple[str, ...]:
        """Returns the given hints as command-line flags, which is how a manifest stores them."""
        flags = []
        for name, value in vars(self).items():
            if isinstance(value, bool):
                flags.append(f'--{name}' if value else f'--no{name}')
            elif value is not None:
                flags.append(f'--{name}={",".join(value) if isinstance(value, tuple) else value}')
        return tuple(flags)
