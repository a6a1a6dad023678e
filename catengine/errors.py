"""The one error that users' input can cause, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cure."""


def expect(value: object, kind: type, cure: str) -> None:
    """For the mistake of passing a name in place of what it names."""
    if not isinstance(value, kind):
        raise InputError(f"A {kind.__name__} is needed here, not a {type(value).__name__}. Use {cure}.")


def listed(names: Iterable[object], most: int = 8) -> str:
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    choices = list(known)
    near = get_close_matches(name, choices, n=1, cutoff=0.7)
    return f"Did you mean {near[0]}?" if near else f"Choose from {listed(choices, 12)}."


def require(extra: str, *modules: str) -> None:
    """Give the install command, rather than a traceback, when an extra is missing."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(
            f"This needs {listed(missing)}, from the '{extra}' extra. "
            f'In the catengine clone, run: pip install ".[{extra}]"'
        )
