"""What a live test draws at random so that its bank can learn: pretest items, and who takes the full form.

Each draw is a function of the session's seed alone. So no answer affects it, and a resumed session repeats it.
"""

from typing import NamedTuple

import numpy as np

from catengine.compute.arrays import Array, Bools, Floats
from catengine.errors import InputError
from catengine.spec.bank import Bank
from catengine.spec.item import PretestItem
from catengine.spec.protocol import Protocol
from catengine.spec.rules import FixedOrder

_N_PLACES = 4  # after the opening items. Few tests are shorter, so pretest items seldom come last
_FULL_FORM_DRAW = 2**32  # far from the turns at which `select.pick` draws from the same seed
FIRST_EXPOSURE_DRAW = 2**33  # one follows for each item


def uniform(seeds: Array, draws: Array) -> Floats:
    """Return numbers from 0 to 1 by SplitMix64. Unlike numpy's generators, it gives the same in every release."""
    x = seeds.astype(np.uint64) + draws.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray((x >> np.uint64(11)) / 2**53)


def drawn_for_full_form(protocol: Protocol, seeds: Array) -> Bools:
    """Return whether each of these respondents is asked every item."""
    return uniform(seeds, np.array([_FULL_FORM_DRAW])) < protocol.full_form_share


def asks_everything(bank: Bank, protocol: Protocol) -> bool:
    """Return whether the protocol gives everyone the full form."""
    select = protocol.select
    blocks = select.block_names(bank.ids)
    has_all_items = not blocks or (isinstance(select, FixedOrder) and len(blocks[0]) == len(bank))
    is_limited = protocol.max_items is not None and protocol.max_items < len(bank)
    shortening = [protocol.stop, protocol.tree, protocol.card, select.never_together, protocol.blueprint]
    for rules in protocol.domains.values():
        shortening += rules.model_dump(exclude={"cut", "cut_sum", "min_items"}).values()
    return has_all_items and not is_limited and not any(shortening)


def full_form_protocol(protocol: Protocol) -> Protocol:
    """Return the rules for those who take the full form: the opening items, and then all others in the bank's order."""
    kept = protocol.model_dump(include={"min_items", "first_code", "always", "ask_critical", "follow_gate", "together"})
    return Protocol(**protocol.scoring_rules, **kept, select={"kind": "fixed", "first": protocol.select.first})


class PretestTurn(NamedTuple):
    """A pretest item, and the number of other items that are shown before it. A shorter test gets it at its end."""

    after: int
    item: PretestItem


def pretest_turns(bank: Bank, protocol: Protocol, n_opening: int, seed: int) -> list[PretestTurn]:
    """Draw one respondent's pretest items, in order. None delays the opening items, which include the critical ones."""
    if not (protocol.pretest_items and bank.pretest):
        return []
    draws = _FULL_FORM_DRAW + 1 + np.arange(2 * len(bank.pretest))
    ranks, places = uniform(np.array([seed]), draws).reshape(2, -1)
    n_places = max(_N_PLACES, protocol.min_items - n_opening)
    chosen = np.argsort(ranks)[: protocol.pretest_items]
    turns = [PretestTurn(max(n_opening, 1) + int(places[j] * n_places), bank.pretest[j]) for j in chosen]
    return sorted(turns, key=lambda turn: turn.after)


def refuse_sampling(protocol: Protocol, what: str) -> None:
    """Refuse a protocol that draws at random or rotates items, for an export that would silently leave that out."""
    if protocol.samples:
        raise InputError(
            f"{what} cannot draw pretest items, or those who take the full form. Remove 'pretest_items' and "
            "'full_form_share' from the protocol, or use 'catengine serve'."
        )
    if protocol.select.avoid_repeats:
        raise InputError(
            f"{what} knows nothing of a person's earlier sessions. Remove 'avoid_repeats' from the protocol, or use "
            "'catengine serve'."
        )
