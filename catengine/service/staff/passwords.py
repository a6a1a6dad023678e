"""Which passwords are taken, and how they are stored and checked."""

import secrets
from contextlib import suppress
from functools import cache
from threading import Lock, Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from zxcvbn import zxcvbn

from catengine.errors import InputError

MIN_LENGTH, MAX_LENGTH = 12, 200
_FEWEST_GUESSES = 10**9  # that an attacker who starts from common passwords, words and patterns would need
_JUDGED_LENGTH = 72  # zxcvbn takes no more
_OWN_WORDS = ("catengine", "clinic", "hospital", "nurse", "staff", "worklist")
_SIGNS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that look alike
_HASHER = PasswordHasher()
_HASHING = Semaphore(2)  # each hash takes 64 MB
_JUDGING = Lock()  # zxcvbn keeps the user's words in a global
_ADVICE = "Three or four unrelated words make a good one."


def random_text(n_groups: int, group_length: int) -> str:
    """Return groups of random characters that are easy to copy by hand."""
    return "-".join("".join(secrets.choice(_SIGNS) for _ in range(group_length)) for _ in range(n_groups))


def new_password() -> str:
    return random_text(3, 5)


def is_guessable(password: str, name: str) -> bool:
    """Return whether it is a common password, or is built from one, from a pattern or from its owner's name."""
    with _JUDGING:
        return bool(zxcvbn(password[:_JUDGED_LENGTH], [*_OWN_WORDS, name, *name.split()])["guesses"] < _FEWEST_GUESSES)


def hashed(password: str, name: str) -> str:
    """Return the hash to store, or refuse the password."""
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise InputError(f"A password needs {MIN_LENGTH} to {MAX_LENGTH} characters. {_ADVICE}")
    if is_guessable(password, name):
        raise InputError(f"That password is too common, or too easy to guess. {_ADVICE}")
    with _HASHING:
        return _HASHER.hash(password)


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())


def matches(stored: str, password: str) -> bool:
    """Check a password. It takes as long with no `stored` hash, so that the time does not show which names exist."""
    with _HASHING, suppress(VerificationError):
        return _HASHER.verify(stored or _decoy(), password[: MAX_LENGTH + 1])
    return False
