"""A workbench's folder: its state, and the command that is running in it."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from pathlib import Path
from threading import Event, RLock, Thread
from typing import Any, NamedTuple

from catengine.errors import InputError
from catengine.files.folder import file_digest
from catengine.spec.schema import digest_of
from catengine.workbench.state import Choices, Run, Said, State
from catengine.workbench.worker import RunCommand, Worker


class Command(NamedTuple):
    """A command without its `--out`. Each run gets a new folder, so that nothing is ever replaced."""

    title: str
    stem: str  # of its folders' names
    arguments: tuple[str, ...]


@dataclass
class Job:
    """A command that is running."""

    command: Command
    page: str  # the one that shows its result
    stage: str = "Starting"
    share_done: float = 0.0
    is_cancelled: bool = False
    ended: Event = field(default_factory=Event)

    def note_progress(self, stage: str, done: float, total: float) -> None:
        self.stage, self.share_done = stage, done / total if total else 0.0


def typed(arguments: list[str]) -> str:
    """Return a command as this system's terminal takes it."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["catengine", *arguments])


@lru_cache(64)
def _digest_at(path: Path, changed: int, size: int) -> str:
    return file_digest(path)


class Bench:
    """A result is found by the command that the present choices give and the files it reads, so none is outdated."""

    def __init__(self, folder: Path, run_command: RunCommand) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold patients' answers
        except OSError as error:
            raise InputError(f"Cannot use the folder {folder}: {error.strerror}. Name another.") from None
        self.folder = folder.resolve()
        self.lock = RLock()
        self.job: Job | None = None
        self.problems: dict[str, Said] = {}  # why each page's last form was refused
        self._run_command = run_command
        self._save(State.read(self.folder))
        self._worker = Worker(self.folder, run_command)

    def _save(self, state: State) -> None:
        state.write(self.folder)
        self._state = state

    @property
    def choices(self) -> Choices:
        return self._state.choices

    def choose(self, **changes: Any) -> None:
        with self.lock:
            choices = Choices.checked(dict(self.choices) | changes, "This form")
            self._save(self._state.model_copy(update={"choices": choices}))

    @property
    def earlier(self) -> tuple[Choices, ...]:
        return self._state.earlier

    def turn_to(self, fresh: Choices) -> None:
        """Go to a file, with the choices that were made for it before or else with these. Keep the present ones."""
        with self.lock:
            by_file = {choices.data: choices for choices in (*self.earlier, self.choices)}
            chosen = by_file.pop(fresh.data, fresh)
            chosen = chosen.model_copy(update={"wordings": self.choices.wordings})
            earlier = tuple(choices for choices in by_file.values() if choices.data)
            self._save(self._state.model_copy(update={"choices": chosen, "earlier": earlier}))

    def new_folder(self, stem: str) -> str:
        """Return a name that no folder has or had: choices and commands may still refer to a removed one."""
        with self.lock:
            taken = self._state.folder_names
            names = (f"{stem}-{number}" for number in count(1))
            name = next(name for name in names if name not in taken and not os.path.lexists(self.folder / name))
            self._save(self._state.model_copy(update={"folder_names": (*taken, name)}))
            return name

    def contents_of(self, words: Iterable[str]) -> str:
        """Return a digest of the files that are named among a command's words, any of which may be edited by hand."""
        paths = [Path(os.path.normpath(self.folder / word)) for word in words if "/" in word]
        paths += [path.with_suffix(".toml") for path in paths if path.name == "bank.csv"]
        inside = [path for path in paths if path.is_relative_to(self.folder)]
        found = {path: path.stat() for path in inside if os.path.isfile(path)}  # noqa: PTH113 (a word may be too long)
        return digest_of([_digest_at(path, stat.st_mtime_ns, stat.st_size) for path, stat in found.items()])

    def _key_of(self, command: Command) -> str:
        return digest_of([command.arguments, self.contents_of(command.arguments)])

    def last_run(self, command: Command | None) -> Run | None:
        """Return what this command gave, unless any of its files has been removed since."""
        key = command and self._key_of(command)
        run = next((run for run in self._state.runs if run.key == key), None)
        return run if run and all((self.folder / run.folder / name).is_file() for name in run.files) else None

    def folder_of(self, command: Command | None) -> str | None:
        """Return the folder that this command has written, if it has."""
        run = self.last_run(command)
        return run.folder if run and not run.outcome.refusal else None

    def summary_in(self, folder: str) -> Any:
        return json.loads((self.folder / folder / "summary.json").read_text("utf-8"))

    def run_into(self, folder: str) -> Run | None:
        """Return the run that wrote this folder."""
        return next((run for run in self._state.runs if folder and run.folder == folder), None)

    def start(self, command: Command, page: str) -> Job:
        """Run a command in the background, unless it is running already."""
        with self.lock:
            if self.job and self.job.command != command:
                raise InputError(f"{self.job.command.title} is still under way. Wait for it, or cancel it.")
            if self.job is None:
                if not self._worker.is_alive:
                    self._worker = Worker(self.folder, self._run_command)
                key, folder = self._key_of(command), self.new_folder(command.stem)
                self.job = Job(command, page)
                Thread(target=self._run, args=(self.job, key, folder), daemon=True).start()
            return self.job

    def ensure(self, command: Command, page: str) -> None:
        """Start a command that has no result yet."""
        if self.folder_of(command) is None:
            self.start(command, page)

    def run_now(self, command: Command, page: str) -> str:
        """Run a quick command, and return its folder."""
        self.start(command, page).ended.wait()
        run = self.last_run(command)
        if run is None or run.outcome.refusal:
            raise InputError(run.outcome.refusal.message if run and run.outcome.refusal else "It was cancelled.")
        return run.folder

    def _run(self, job: Job, key: str, folder: str) -> None:
        arguments = [*job.command.arguments, "--out", folder]
        outcome = self._worker.run(arguments, job.note_progress)
        with self.lock:
            try:
                if job.is_cancelled:
                    shutil.rmtree(self.folder / folder, ignore_errors=True)
                else:
                    run = Run(
                        key=key,
                        line=typed(arguments),
                        folder="" if outcome.refusal else folder,
                        files=tuple(sorted(path.name for path in (self.folder / folder).glob("[!.]*"))),
                        outcome=outcome,
                    )
                    others = (earlier for earlier in self._state.runs if earlier.key != run.key)
                    self._save(self._state.model_copy(update={"runs": (*others, run)}))
            except InputError as error:
                self.problems[job.page] = Said.of(error.message)
            finally:
                self.job = None
                job.ended.set()

    def cancel(self) -> None:
        """End the running command, and remove what it has written."""
        with self.lock:
            job = self.job
            if job is None:
                return
            job.is_cancelled = True
            self._worker.stop()
        job.ended.wait()

    def close(self) -> None:
        self.cancel()
        self._worker.stop()
