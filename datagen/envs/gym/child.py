"""Runs a `Session` in a child process, for an environment that renders with OpenGL.

Mesa's OpenGL crashes a process that has also loaded TensorFlow, as training and some policies do. As a program, this
module is that child.
"""

import sys
from typing import Any

from ...core.child_process import CallFailedError, ChildEndedError, ChildProcess, serve
from ...core.errors import PixelrollError, UsageError, describe
from . import registration
from .session import Facts, Session, Step

_CLOSING_SECONDS = 2  # For the child to close its environment.


class ChildSession(ChildProcess):
    """Has the arguments and methods of `Session`, and runs them in a process of its own."""

    def __init__(self, env_name: str, frame_shape: tuple[int, int] | None = None, render: bool = False) -> None:
        self._name = env_name
        super().__init__(__name__, registration.child_settings(), _CLOSING_SECONDS)
        self._call('open', sys.path, env_name, frame_shape, render)

    def facts(self) -> Facts:
        return self._call('facts')

    def start(self, seed: int, new_instance: bool, frames: bool = True) -> Step:
        return self._call('start', seed, new_instance, frames)

    def step(self, action: Any, repeat: int, frames: bool = True) -> Step:
        return self._call('step', action, repeat, frames)

    def _call(self, method: str, *arguments: Any) -> Any:
        if not self.close.alive:
            raise UsageError(f'{self._name} has been closed; make it again.')
        try:
            return self.exchange(method, *arguments)
        except CallFailedError as error:
            raise UsageError(str(error)) from None
        except ChildEndedError as ended:
            raise PixelrollError(
                f'The process of {self._name} ended with status {ended.status} ({ended.last_line or "no message"}); '
                '`pixelroll doctor` checks OpenGL.'
            ) from None


def _main() -> None:
    """Opens the session that the parent asks for, runs its methods, and closes it at the end."""
    session: Session | None = None

    def answer(method: str, arguments: tuple[Any, ...]) -> Any:
        nonlocal session
        if method != 'open':
            return getattr(session, method)(*arguments)
        sys.path[:] = arguments[0]
        session = Session(*arguments[1:])
        return None

    serve(answer, lambda error: str(error) if isinstance(error, PixelrollError) else describe(error))
    if session:
        session.close()


if __name__ == '__main__':
    _main()
