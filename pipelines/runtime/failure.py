"""Carries an exception from a worker process to its parent, with the traceback of what first went wrong."""

import dataclasses
import traceback
from typing import Self

from ...datagen.core.errors import DataError, PixelrollError, UsageError, describe


@dataclasses.dataclass(frozen=True)
class Failure:
    """An exception as plain data, because the parent may be unable to unpickle the exception itself.

    Attributes:
        kind: the class of the error that the parent raises.
        message: that error's message.
        frames: the file, line number and function of each frame in the original exception's traceback.
        original: the original exception's type and message, as the last line of a traceback shows them.
    """

    kind: type[PixelrollError]
    message: str
    frames: tuple[tuple[str, int, str], ...]
    original: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Returns the record of an exception that was caught in a worker."""
        if isinstance(error, PixelrollError):
            kind = next(each for each in (UsageError, DataError, PixelrollError) if isinstance(error, each))
            message = str(error)
        else:
            kind = PixelrollError
            message = f'A worker failed with {describe(error)}.'
        original: BaseException = error
        while isinstance(original, PixelrollError) and original.__cause__:
            original = original.__cause__
        # Our own refusals say all there is to say, so they get no traceback.
        stack = [] if isinstance(original, PixelrollError) else traceback.extract_tb(original.__traceback__)
        frames = tuple((frame.filename, frame.lineno or 0, frame.name) for frame in stack)
        return cls(kind, message, frames, ''.join(traceback.format_exception_only(original)).rstrip())

    def error(self) -> PixelrollError:
        """Returns the error for the parent to raise. The worker's traceback is attached to it as a note.

        The source lines are looked up here, in the parent, because only a notebook's own process has its cells' text.
        """
        error = self.kind(self.message)
        if self.frames:
            lines = traceback.format_list([traceback.FrameSummary(*frame) for frame in self.frames])
            error.add_note(
                f'\nTraceback in the worker process (most recent call last):\n{"".join(lines)}{self.original}'
            )
        return error
