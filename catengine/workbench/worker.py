"""The process that runs the commands, so that one can be cancelled at any moment."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from catengine.compute.threads import Progress
from catengine.errors import InputError
from catengine.jobs.result import JobResult, Listener
from catengine.workbench.state import Outcome, Said

RunCommand = Callable[[Listener, Sequence[str]], None]
_FAILED = "This step failed unexpectedly. The window in which the workbench was started shows why."


def _outcome_of(run_command: RunCommand, arguments: Sequence[str], progress: Progress) -> Outcome:
    said: dict[str, Any] = {}

    def announce(notes: Sequence[str], warnings: Sequence[str]) -> None:
        said.update(notes=[*map(Said.of, notes)], warnings=[*map(Said.of, warnings)])

    def finish(result: JobResult) -> None:
        analysis: Any = result.analysis
        if analysis is not None:
            said.update(conclusion=[*map(Said.of, analysis.conclusion)], next_step=Said.of(analysis.next_step))
            said.update(warnings=[*map(Said.of, analysis.summary["warnings"])])
        progress("Writing the results", 0, 1)

    try:
        run_command(Listener(progress, announce, finish), arguments)
    except InputError as error:
        return Outcome(refusal=Said.of(error.message))
    except Exception:  # the page must say something, whatever went wrong
        traceback.print_exc()
        return Outcome(refusal=Said.of(_FAILED))
    return Outcome(**said)


def _work(connection: Connection, folder: Path, run_command: RunCommand) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the workbench, which then ends this process
    os.chdir(folder)
    with suppress(EOFError, OSError):
        while True:
            connection.send(_outcome_of(run_command, connection.recv(), lambda *stage: connection.send(stage)))


class Worker:
    """It runs one command at a time, in `folder`, and lasts until it is stopped."""

    def __init__(self, folder: Path, run_command: RunCommand) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, folder, run_command), daemon=True)
        self._process.start()
        theirs.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def run(self, arguments: Sequence[str], progress: Progress) -> Outcome:
        try:
            self._connection.send(arguments)
            while not isinstance(message := self._connection.recv(), Outcome):
                progress(*message)
        except (EOFError, OSError):
            return Outcome(refusal=Said.of("This step was cut off. The computer may have run out of memory."))
        return message

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
