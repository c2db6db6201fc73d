"""Runs commands in turns, so that a shared machine's changes of speed affect all of them alike."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple

_TURN_SECONDS = 0.25  # Long enough that refilling the caches costs nothing.


class Finished(NamedTuple):
    """The last line that a command printed, and the CPU time of all its processes."""

    last_line: str
    cpu_seconds: float


def run(commands: Sequence[Sequence[object]]) -> list[Finished]:
    """Runs the commands to their ends, with all but one of them stopped at any time. Raises if one fails."""
    with contextlib.ExitStack() as stack:
        outputs = [stack.enter_context(tempfile.TemporaryFile('w+')) for _ in commands]
        running = {}
        for index, (command, output) in enumerate(zip(commands, outputs, strict=True)):
            running[index] = process = subprocess.Popen(list(map(str, command)), stdout=output, process_group=0)
            stack.callback(_kill, process)
            os.killpg(process.pid, signal.SIGSTOP)
        finished = {}
        while running:
            for index, process in list(running.items()):
                os.killpg(process.pid, signal.SIGCONT)
                time.sleep(_TURN_SECONDS)
                os.killpg(process.pid, signal.SIGSTOP)
                pid, status, usage = os.wait4(process.pid, os.WNOHANG)
                if pid:
                    running.pop(index).returncode = os.waitstatus_to_exitcode(status)
                    if process.returncode:
                        raise subprocess.CalledProcessError(process.returncode, process.args)
                    outputs[index].seek(0)
                    finished[index] = Finished(outputs[index].readlines()[-1], usage.ru_utime + usage.ru_stime)
        return [finished[index] for index in range(len(commands))]


def _kill(process: subprocess.Popen) -> None:
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
