"""The JSON file in which a user states what cannot be read from a model."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ....datagen.core import tasks
from ....datagen.core.config import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from ....datagen.core.errors import UsageError, nearest, require
from .. import checkpoint
from . import storage

NAME = 'pixelroll.json'
LAYOUTS = ('HWC', 'CHW', 'THWC', 'TCHW', 'CTHW', 'HWCT')
DISCRETE_OUTPUTS = (('logits',), ('probabilities',), ('q_values',), ('actions',))
CONTINUOUS_OUTPUTS = (('mean', 'std'), ('mean', 'log_std'), ('actions',))
_CHOICES = {
    'layout': LAYOUTS,
    'channel_order': ('rgb', 'bgr'),
    'state_order': ('task', 'alphabetical'),
    'squash': ('tanh', 'clip'),
    'action_units': ('unit', 'environment'),
}
_COUNTS = {
    'action_repeat': range(1, tasks.CONTROL_STEPS + 1),
    'camera_id': range(100),
    'image_size': range(MIN_IMAGE_SIZE, MAX_IMAGE_SIZE + 1),
    'frame_stack': range(1, 33),
}
_KEYS = ('algorithm', 'task', 'pixel_range', 'outputs', 'memory', *_CHOICES, *_COUNTS)


@dataclasses.dataclass(frozen=True)
class Description:
    """Every field is optional, and so is the file.

    Attributes:
        location: where it is, or where it should go.
    """

    location: str
    found: bool
    fields: Mapping[str, Any]

    @classmethod
    def read(cls, places: Sequence[str]) -> Self:
        """Takes the first of the places that exists."""
        for place in places:
            if checkpoint.exists(place):
                stated = {key: value for key, value in _parse(place).items() if value is not None}
                return cls(place, True, {key: _checked(place, key, value) for key, value in stated.items()})
        return cls(places[0], False, {})

    def digest_with(self, files: Iterable[bytes]) -> str:
        """Covers what the description says, not how it is spaced or ordered."""
        total = hashlib.sha256(json.dumps(self.fields, sort_keys=True).encode())
        for content in files:
            total.update(hashlib.sha256(content).digest())
        return total.hexdigest()


class MissingSettings:
    """Puts a model's open points to its description, and gathers the unanswered ones into one error."""

    def __init__(self, model: str, description: Description) -> None:
        self.model, self.location = model, description.location
        self._description = description
        self._asked: set[str] = set()
        self._open: dict[str, str] = {}

    def stated(self, key: str) -> Any:
        self._asked.add(key)
        return self._description.fields.get(key)

    def needed(self, key: str, *choices: Any) -> Any:
        """Returns the answer. Without one it returns the first choice, so that the other questions get asked too."""
        answer = self.stated(key)
        if answer is None:
            self._open[key] = ' or '.join(map(json.dumps, choices))
            return choices[0]
        return answer

    def settle(self) -> None:
        """Nothing that was built from the answers may be used until this has returned."""
        lacking = ', '.join(f'"{key}": {choices}' for key, choices in self._open.items())
        remedy = f'to {self.location} add {lacking}' if self._description.found else ''
        require(
            not lacking,
            f'{self.model} does not say all that is needed to run it; '
            f'{remedy or f"write {self.location} as {{{lacking}}}"}, each with the value that is true of the model.',
        )
        for key in self._description.fields:
            require(key in self._asked, f'"{key}" does not apply to {self.model}; remove it from {self.location}.')


def _parse(place: str) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        for key in keys:
            require(keys.count(key) == 1, f'{place} gives {json.dumps(key)} twice; keep one.')
        return dict(pairs)

    try:
        fields = json.loads(storage.read(place), object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(
            f'{place} is not JSON ({error}); write it in UTF-8, with double quotes, and no comment or last comma.'
        ) from None
    require(isinstance(fields, dict), f'{place} must hold one JSON object, such as {{"action_repeat": 2}}.')
    for key in fields:
        require(
            key in _KEYS, f'{place} has the unknown field {json.dumps(key)}. The nearest are {nearest(key, _KEYS)}.'
        )
    return fields


def _checked(place: str, key: str, value: Any) -> Any:
    """Returns the value in its one spelling."""

    def must_be(condition: object, what: str) -> None:
        require(condition, f'In {place}, "{key}" must be {what}; got {json.dumps(value)[:80]}.')

    if key in _CHOICES:
        spellings = {choice.lower(): choice for choice in _CHOICES[key]}
        if key == 'layout':
            spellings |= {f'n{spelling}': choice for spelling, choice in spellings.items()}  # As in NCHW.
        must_be(isinstance(value, str) and value.lower() in spellings, ' or '.join(map(json.dumps, _CHOICES[key])))
        return spellings[value.lower()]
    if key in _COUNTS:
        span = _COUNTS[key]
        must_be(type(value) in (int, float) and value in span, f'a whole number from {span[0]} to {span[-1]}')
        return int(value)
    if key == 'pixel_range':
        numbers = isinstance(value, list) and all(type(each) in (int, float) and abs(each) < 6e4 for each in value)
        must_be(numbers and len(value) == 2 and value[0] < value[1], 'the values of black and white, such as [0, 1]')
        return [float(each) for each in value]
    if key == 'algorithm':
        must_be(isinstance(value, str) and re.fullmatch(r'[\w.+-]{1,40}', value), 'one short word, such as "drq_v2"')
    elif key == 'task':
        known = {tasks.parse_name(name).key for name in tasks.env_names()}
        must_be(isinstance(value, str) and value in known, 'a task such as "walker-walk", or a game such as "coinrun"')
    else:
        names = isinstance(value, dict) and value and all(isinstance(each, str) for each in value.values())
        if key == 'memory':
            must_be(names, 'an object that gives each recurrent input its output, such as {"h_in": "h_out"}')
        else:
            forms = dict.fromkeys(DISCRETE_OUTPUTS + CONTINUOUS_OUTPUTS)
            listed = ' or '.join(json.dumps(dict.fromkeys(form, 'NAME')) for form in forms)
            must_be(names and set(value) in map(set, forms), listed)
    return value
