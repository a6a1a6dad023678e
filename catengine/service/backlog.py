"""Bookkeeping that must not keep staff from reading: it waits in memory while the database cannot be written."""

from collections.abc import Hashable
from contextlib import suppress
from itertools import islice
from threading import Event, Lock, Thread

from catengine.service.access import Access, UnavailableError, Write

MAX_WAITING = 10_000
RETRY_SECONDS = 5
_BATCH = 100  # writes in one transaction, so that patients' answers get their turn


class Backlog:
    """Writes that are made at once if they can be, and are otherwise retried in order by a thread."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._waiting: dict[Hashable, Write] = {}
        self._lock = Lock()
        self._closed = Event()
        self._retrying = False

    def __contains__(self, key: Hashable) -> bool:
        return key in self._waiting

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def write(self, write: Write, key: Hashable = None) -> None:
        """Write now, or as soon as that is possible. It replaces a waiting write with the same `key`.

        Raise `UnavailableError` if the backlog is full.
        """
        try:
            self.flush()
            self._access.together(write)
        except UnavailableError:
            with self._lock:
                if len(self._waiting) >= MAX_WAITING:
                    raise
                self._waiting[key or object()] = write
                if not self._retrying:
                    self._retrying = True
                    Thread(target=self._retry, daemon=True).start()

    def flush(self) -> None:
        """Write all that waits, or raise `UnavailableError`."""
        with self._lock:
            while batch := list(islice(self._waiting, _BATCH)):
                self._access.together(*(self._waiting[key] for key in batch))
                for key in batch:
                    del self._waiting[key]

    def _retry(self) -> None:
        while not self._closed.wait(RETRY_SECONDS):
            with suppress(UnavailableError):
                self.flush()
            with self._lock:
                if not self._waiting:
                    self._retrying = False
                    return

    def close(self) -> None:
        self._closed.set()
        with suppress(UnavailableError):
            self.flush()
