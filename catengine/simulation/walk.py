"""Take many people through the step. People with the same answers so far share its result."""

from typing import NamedTuple

import numpy as np

from catengine.arrays import Array, Floats, Index, Ints, Levels, aligned_zeros
from catengine.cat.select import pick
from catengine.cat.state import UNASKED, Kernel, Work, workspace
from catengine.cat.step import step
from catengine.jit import kernel

MEMO_BYTES = 64_000_000  # for each thread
_COUNT, _REASON, _SIDE, _DECIDED, _BEST = range(16, 21)  # after the key and the scores, in 16-bit words


class Memo(NamedTuple):
    """Steps already taken, in a table of fixed size where a new one replaces an old one.

    A set of answers is known by the XOR of 128 random bits for each answer (Zobrist), so the order in
    which they were given does not matter, and two sets never share a key in practice.
    """

    bits: Ints  # [item, level + 1, 2]; the last row of each item marks it as the one answered last
    keys: Ints  # [slot]; these three are views of the same rows, so that a look-up reads one cache line
    scores: Floats
    words: Array


def memo(plan: Kernel, people: int, size: int = MEMO_BYTES) -> Memo:
    width = 8 * -(-(_BEST + plan.select.width) // 32)
    # A fixed path revisits few states, and a small table stays in the processor's cache.
    wanted = 32 * people if plan.select.width > 1 else min(32 * people, 2**17)
    slots = 2 ** max(min(size // (8 * width), wanted).bit_length() - 1, 0)
    shape = (len(plan.tables.levels), plan.tables.category.shape[1] + 2, 2)
    bits = np.random.default_rng(0).integers(2**63, size=shape)
    rows = aligned_zeros((slots, width))
    return Memo(bits, rows.view(np.int64), rows, rows.view(np.int16))


class Tests(NamedTuple):
    path: Array  # [person, position] the items shown
    shown: Array  # [person]
    scores: Floats  # [person, 2] θ and SE
    reason: Levels
    side: Levels
    decided: Levels


def empty_tests(n: int, longest: int) -> Tests:
    path, shown = np.zeros((n, longest), np.int16), np.empty(n, np.int16)
    return Tests(path, shown, np.empty((n, 2)), np.empty(n, np.int8), np.empty(n, np.int8), np.empty(n, np.int8))


@kernel
def _remember(plan: Kernel, given: Levels, path: Array, answers: Levels, work: Work, known: Memo, slot: Index) -> None:
    """Take the step that follows `path`, and keep its outcome in `slot`."""
    last = np.int64(-1)
    for j in path:
        answers[j] = given[j]
        last = j if given[j] >= 0 else last
    outcome, words = step(plan, answers, last, work), known.words[slot]
    known.scores[slot, 2], known.scores[slot, 3] = outcome.theta, outcome.se
    words[_COUNT], words[_REASON] = outcome.candidates, outcome.reason
    words[_SIDE], words[_DECIDED] = outcome.side, outcome.decided
    for place in range(outcome.candidates):
        words[_BEST + place] = work.best[place]
    for j in path:
        answers[j] = UNASKED


@kernel
def _walk(
    plan: Kernel,
    levels: Levels,
    seeds: Ints,
    queue: Ints,
    answers: Levels,
    work: Work,
    known: Memo,
    out: Tests,
) -> None:
    # Everyone takes their first step, then their second, so that no look-up waits for the one before it.
    bits, keys, words = known.bits, known.keys, known.words
    waiting, shown = len(queue), np.int64(0)
    while waiting > 0:
        kept = 0
        for place in range(waiting):
            p, low, high, last = np.uint64(queue[place, 0]), queue[place, 1], queue[place, 2], queue[place, 3]
            slot: Index = np.uint64(low & (len(keys) - 1))
            if keys[slot, 0] != low or keys[slot, 1] != high:
                _remember(plan, levels[p], out.path[p][:shown], answers, work, known, slot)
                keys[slot, 0], keys[slot, 1] = low, high
            candidates = np.int64(words[slot, _COUNT])
            if candidates == 0:
                out.shown[p], out.reason[p] = shown, words[slot, _REASON]
                out.side[p], out.decided[p] = words[slot, _SIDE], words[slot, _DECIDED]
                out.scores[p, 0], out.scores[p, 1] = known.scores[slot, 2], known.scores[slot, 3]
                continue
            j = np.uint16(words[slot, _BEST + pick(candidates, seeds[p], shown)])
            out.path[p, shown] = j
            answer = np.uint8(levels[p, j] + 1)
            low, high = low ^ bits[j, answer, 0], high ^ bits[j, answer, 1]
            if plan.stop.se_gain > 0 and answer > 0:  # no other rule looks at which answer came last
                low, last = low ^ last ^ bits[j, -1, 0], bits[j, -1, 0]
            queue[kept, 0], queue[kept, 1], queue[kept, 2], queue[kept, 3] = p, low, high, last
            kept += 1
        waiting, shown = kept, shown + 1


def walk(plan: Kernel, levels: Levels, seeds: Ints, rows: Ints, known: Memo, out: Tests) -> None:
    """Test each of `rows`. A gap is a skip, exactly as in a session."""
    queue = np.zeros((len(rows), 4), np.int64)  # a person, their key, and the part of it that marks their last answer
    queue[:, 0], queue[:, 1] = rows, 1  # an empty slot's key is 0
    _walk(plan, levels, seeds, queue, np.full(levels.shape[1], UNASKED, np.int8), workspace(plan), known, out)
