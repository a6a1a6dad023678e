"""The one decorator for compiled kernels."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
_ROOT = Path(__file__).parent
_IMPORT = re.compile(r"^from catengine\.([\w.]+) import", re.MULTILINE)


@cache
def _cache_folder(module: Path) -> Path | None:
    """A folder named after the module's source and all the sources it imports.

    Numba's own key misses a change to a callee in another file, and would then run old code.
    The folder is the user's, so a read-only install caches too.
    """
    sources: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        path = waiting.pop()
        if path not in sources:
            sources[path] = path.read_text(encoding="utf-8")
            waiting += [_ROOT / f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(sources[path])]
    digest = hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:16]
    with suppress(OSError, RuntimeError):  # no home to write in: compile on each run
        home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home, "catengine", digest)
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None


def _compile(function: Function, fastmath: bool) -> Function:
    folder = _cache_folder(Path(function.__code__.co_filename))
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        # Kernels work in arrays that the caller owns. Without the allocator (_nrt) numba counts no
        # references, which otherwise costs more than the arithmetic of a step.
        options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
        options["forceinline"] = True  # a call copies its named tuples field by field
        return cast(Function, numba.njit(function, cache=folder is not None, fastmath=fastmath, **options))
    finally:
        numba.config.CACHE_DIR = usual


def kernel(function: Function) -> Function:
    return _compile(function, fastmath=False)


def dense_kernel(function: Function) -> Function:
    """A kernel that LLVM may reorder and vectorise. It must never see NaN or infinity."""
    return _compile(function, fastmath=True)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("catengine."):
            self.given = True
            logging.getLogger("catengine").warning("Compiling for this machine; later runs skip this step.")

    def on_end(self, ended: Any) -> None:
        """Only the start is news."""


event.register("numba:compile", _CompileNotice())
