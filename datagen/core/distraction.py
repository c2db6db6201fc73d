"""`Distraction`: what a value of the `distractor` option asks for, and the one spelling under which it is stored."""

import dataclasses
import functools
import math
import re
from typing import Any

from . import lookup
from .errors import UsageError, nearest, require

DISTRACTOR_SCALES = {'none': 0.0, 'easy': 0.1, 'medium': 0.2, 'hard': 0.3}
MAX_CLIPS = 10_000


@dataclasses.dataclass(frozen=True)
class Distraction:
    """The distractors that one value of `distractor` turns on. The defaults turn on none.

    Attributes:
        camera: the camera distractor's scale in Distracting Control, from 0 to 1.
        color: the colour distractor's scale, likewise.
        clips: how many background clips are sampled from, or None for all that there are.
        fixed: every episode has the same camera, colours and background, as in V-D4RL.
        palette_std: the spread of DMC-GB's colour sets around the original colours.
        video: the clips play flat behind the scene as in DMC-GB, and not on the skybox.
        hides_floor: the video replaces the floor too.
        code: a user's own distractor, as `module:factory`.
    """

    camera: float = 0.0
    color: float = 0.0
    clips: int | None = 0
    fixed: bool = False
    palette_std: float = 0.0
    video: bool = False
    hides_floor: bool = False
    code: str | None = None

    @property
    def is_built_in(self) -> bool:
        """Whether it turns on any of pixelroll's own distractors, which all need a MuJoCo scene."""
        return self.code is None and self != NAMED['none']

    @property
    def has_backgrounds(self) -> bool:
        """Whether it shows clips, and so takes `background_dir`."""
        return self.clips != 0

    @property
    def takes_dynamic(self) -> bool:
        """Whether `dynamic` changes it. A video always plays, and the other DMC-GB and V-D4RL modes never move."""
        return self != NAMED['none'] and not (self.fixed or self.video or self.palette_std)

    @property
    def name(self) -> str:
        """The value of `distractor` that stands for it: a name if it has one, and otherwise a list of its parts."""
        if self.code:
            return self.code
        for name, named in NAMED.items():
            if self == named:
                return name
        parts = [f'{part}={scale}' for part, scale in (('camera', self.camera), ('color', self.color)) if scale]
        if self.has_backgrounds:
            parts.append('background' if self.clips is None else f'background={self.clips}')
        return ','.join(parts)


_LEVELS = {
    level: Distraction(DISTRACTOR_SCALES[level], DISTRACTOR_SCALES[level], clips)
    for level, clips in (('easy', 4), ('medium', 8), ('hard', None))
}
NAMED = {
    'none': Distraction(),
    **_LEVELS,
    **{f'fixed_{name}': dataclasses.replace(level, fixed=True) for name, level in _LEVELS.items()},
    'color_easy': Distraction(palette_std=0.1),
    'color_hard': Distraction(palette_std=0.18),
    'video_easy': Distraction(clips=10, video=True),
    'video_hard': Distraction(clips=100, video=True, hides_floor=True),
}
_PARTS = ('camera', 'color', 'background')


def parse(value: Any, option: str = 'distractor') -> Distraction:
    """Returns what a value of `distractor` asks for. It imports nothing.

    Args:
        value: a key of `NAMED`, a list such as 'camera=0.2,color=0.1,background', or `module:factory`. A part with no
            number has the strength that it has in 'hard'.
        option: the name of the option that was given the value, for errors.

    Raises:
        UsageError: the value is none of these.
    """
    if not isinstance(value, str):
        raise _unknown(value, option)
    return _parse(value, option)


def is_part(item: str) -> bool:
    """Returns whether text is one part of a list, such as `camera=0.2`, and not a whole name such as `easy`."""
    return _plain(item).partition('=')[0].strip() in _PARTS


def _plain(text: str) -> str:
    return text.strip().lower().replace('colour', 'color')


@functools.lru_cache(maxsize=256)
def _parse(text: str, option: str) -> Distraction:
    if lookup.is_reference(text.strip()):
        return Distraction(code=text.strip())
    plain = _plain(text)
    if (name := plain.replace('-', '_')) in NAMED:
        return NAMED[name]
    numbers: dict[str, str | None] = {}
    for item in filter(None, map(str.strip, plain.split(','))):
        part, has_number, number = map(str.strip, item.partition('='))
        if part not in _PARTS:
            raise _unknown(text, option)
        require(part not in numbers, f'`{option}` lists {part} twice in {text!r}; keep one.')
        numbers[part] = number if has_number else None
    if not numbers:
        raise _unknown(text, option)
    camera, color = (_scale(numbers.get(part, '0'), part, option) for part in ('camera', 'color'))
    return Distraction(camera, color, _clip_count(numbers.get('background', '0'), option))


def _scale(number: str | None, part: str, option: str) -> float:
    if number is None:
        return DISTRACTOR_SCALES['hard']
    try:
        scale = float(number)
    except ValueError:
        scale = math.nan
    require(0 <= scale <= 1, f'In `{option}`, {part} takes a scale from 0 to 1, as in {part}=0.2; got {number!r}.')
    return scale


def _clip_count(number: str | None, option: str) -> int | None:
    if number in (None, 'all'):
        return None
    require(
        re.fullmatch(r'[0-9]{1,9}', number) and int(number) <= MAX_CLIPS,
        f'In `{option}`, background takes a count of up to {MAX_CLIPS:,} clips, as in background=4, or no number for '
        f'all clips; got {number!r}.',
    )
    return int(number)


def _unknown(value: Any, option: str) -> UsageError:
    is_word = isinstance(value, str) and re.fullmatch(r'[\w-]+', value)
    hint = f' The nearest are {nearest(value, [*NAMED, *_PARTS])}.' if is_word else ''
    return UsageError(
        f'`{option}` must be one of {", ".join(NAMED)}, a list such as camera=0.2,color=0.1,background, or your own '
        f'module:factory; got {value!r}.{hint}'
    )
