"""One person under one bank and protocol."""

import json
import secrets
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal, Self, cast

import numpy as np
from pydantic import Field, StrictInt

from catengine.cat.columns import scale_columns
from catengine.cat.earlier import Earlier, Histories, earlier_of
from catengine.cat.exposure import with_exposure_limit
from catengine.cat.plan import Plan
from catengine.cat.plans import plan_for
from catengine.cat.result import DOMAIN_FIELDS, SCALE_FIELDS, DomainResult, Result
from catengine.cat.review import Use, review
from catengine.cat.sampling import drawn_for_full_form, pretest_turns
from catengine.cat.scale_plan import ScalePlan
from catengine.cat.select import pick_one
from catengine.cat.state import REASONS, SKIPPED
from catengine.cat.stepper import NO_STEERING, Steering, Stepper
from catengine.errors import InputError, expect
from catengine.spec.bank import Bank
from catengine.spec.editions import Shipped, edition_of
from catengine.spec.item import Item, PretestItem
from catengine.spec.named import BankOrName, ProtocolOrName, as_bank, as_protocol
from catengine.spec.protocol import Normal, Protocol
from catengine.spec.schema import Frozen
from catengine.version import __version__

Event = tuple[str, int | None]
"""An item and its answer code, or None for a skip. A later event for the same item is a change."""
_MAX_SAVED = 10_000_000


class _Saved(Frozen):
    format: Literal[1, 2]
    version: str
    bank: str
    protocol: str
    seed: int = Field(ge=0, lt=2**63)
    group: str | None
    log: tuple[tuple[str, StrictInt | None], ...]
    earlier: Earlier | None = None
    own_prior: bool = False
    blueprint: str | None = None


def _has_own_prior(bank: Bank, protocol: Protocol) -> bool:
    """Return whether the protocol replaces a distribution of the bank's. Its digest leaves out a standard prior."""
    return bank.about.latent is not None and protocol.gives_prior


def _blueprint_digest(plan: Plan) -> str | None:
    return plan.blueprint.digest if plan.protocol.blueprint else None


def new_seed(protocol: Protocol) -> int:
    return secrets.randbits(53) if protocol.needs_seed else 0


def _as_saved(given: Shipped, digest: str, session_format: int) -> Shipped:
    edition = edition_of(given, digest, session_format)
    if edition is None:
        what = type(given).__name__.lower()
        raise InputError(
            f"The {what} has changed since this session was saved. Resume it with the {what} that it began with."
        )
    return edition


def _overall_class(domains: list[DomainResult]) -> dict[str, Any]:
    """Return the class of a whole test from its domains with a cut-off. It is above if any of them is."""
    above = [domain for domain in domains if domain.classification == "above"]
    if above:
        return {"classification": "above", "decided": any(domain.decided for domain in above)}
    if domains and all(domain.classification == "below" for domain in domains):
        return {"classification": "below", "decided": all(domain.decided for domain in domains)}
    return {"classification": None, "decided": None}


class Session:
    """One person's live test. Its whole state is its log, from which the next item and the result follow.

    Parameters
    ----------
    bank : Bank, str or Path
        The items.
    protocol : Protocol, str or Path
        The rules.
    seed : int, optional
        The seed for random selection, pretest items and the full form. By default each session has its own.
    group : str, optional
        The group whose parameters apply, for a bank that has groups.
    earlier : list of Result, Result or Normal, optional
        This person's earlier results on the same metric, oldest first, or the last θ and SE as
        ``Normal(mean=θ, sd=SE)``. The last θ helps to choose the items, and a protocol with `avoid_repeats` avoids
        theirs. They never enter the score.
    force : bool
        Go on although the bank or the protocol has a fault, such as a failed fit or a cut-off that nobody can reach.

    Examples
    --------
    >>> session = ce.Session("phq9", "phq9-short")
    >>> while (item := session.next_item()) is not None:
    ...     session.answer(item.id, 2)
    >>> session.result.classification, session.result.flags
    ('above', ('phq9',))
    """

    def __init__(
        self,
        bank: BankOrName,
        protocol: ProtocolOrName,
        *,
        seed: int | None = None,
        group: str | None = None,
        earlier: Sequence[Result] | Result | Normal | Earlier | None = None,
        force: bool = False,
    ) -> None:
        protocol = as_protocol(protocol)
        self._plan = plan_for(as_bank(bank), protocol, group)
        if not force:
            review(self._plan, Use.SESSION).refuse_faults()
        if not isinstance(cast(object, seed), Integral | None):
            raise InputError(f"`seed` must be a whole number, not {seed!r}.")
        self.bank, self.protocol, self.group = self._plan.bank, protocol, group
        self.seed = new_seed(protocol) if seed is None else int(seed) % 2**63
        self._log: list[Event] = []
        self._responses: dict[str, int | None] = {}  # in the order shown
        self.earlier = earlier_of(earlier, protocol)
        if self.earlier and self.earlier.mean is not None and self._plan.has_domains:
            raise InputError("A test of several domains takes no earlier θ. Give its own results, or none.")
        is_drawn = protocol.full_form_share > 0 and bool(drawn_for_full_form(protocol, np.array([self.seed]))[0])
        self._full_form = is_drawn or self._plan.asks_everything
        self._pretest_turns = pretest_turns(self.bank, protocol, len(self._plan.opening), self.seed)
        self._n_pretest_shown = 0
        self._stepper = Stepper(self._plan.full_form) if is_drawn else Stepper(self._plan, self._steering())

    def _steering(self) -> Steering:
        steering = Histories.of_one(self._plan, self.earlier).steering if self.earlier else NO_STEERING
        return with_exposure_limit(self._plan, steering, [self.seed])

    def __repr__(self) -> str:
        item = self.next_item()
        return f"<Session on {self.bank.name}: {len(self._responses)} shown, {f'next {item.id}' if item else 'over'}>"

    def _due_pretest_item(self, is_at_end: bool) -> PretestItem | None:
        if self._n_pretest_shown >= len(self._pretest_turns):
            return None
        turn = next(turn for turn in self._pretest_turns if turn.item.id not in self._responses)
        n_others_shown = len(self._responses) - self._n_pretest_shown
        # A scorecard has an order of its own, in which a critical item may come late.
        is_due = n_others_shown >= turn.after and all(name in self._responses for name in self._plan.critical_to_ask)
        return turn.item if is_at_end or is_due else None

    def next_item(self) -> Item | PretestItem | None:
        """Return the item to ask. Asking again gives the same item.

        Returns
        -------
        Item, PretestItem or None
            None once the test is over.
        """
        outcome = self._stepper.take()
        pretest_item = self._due_pretest_item(is_at_end=outcome.n_candidates == 0)
        if pretest_item is not None or outcome.n_candidates == 0:
            return pretest_item
        place = pick_one(outcome.n_candidates, self.seed, outcome.turn) if outcome.n_candidates > 1 else 0
        position: int = self._stepper.candidates.item(place)
        return self.bank.items[position]

    def answer(self, item: str, response: int) -> None:
        """Answer the pending item.

        Parameters
        ----------
        item : str
            The item's id.
        response : int
            One of the item's `codes`.
        """
        if response is None:
            raise InputError(f"The answer to {item} is missing. To leave an item out, use skip().")
        self._record(self._pending(item), response)

    def skip(self, item: str) -> None:
        """Leave the pending item unanswered. It is not asked again.

        Parameters
        ----------
        item : str
            The item's id.
        """
        self._record(self._pending(item), None)

    def change(self, item: str, response: int | None) -> None:
        """Change an earlier answer or skip. Later answers stay and still count, and so does a flag.

        Parameters
        ----------
        item : str
            The item's id.
        response : int or None
            One of the item's `codes`, or None to withdraw the answer.
        """
        named = self._item_named(item)
        if named.id not in self._responses:
            raise InputError(f"Item {item} has not been asked, so there is no answer to change.")
        self._record(named, response)

    def _item_named(self, name: str) -> Item | PretestItem:
        expect(name, str, "the item's id")
        return self._plan.items_by_id.get(name) or self.bank.item_named(name)

    def _pending(self, name: str) -> Item | PretestItem:
        item = self._item_named(name)
        pending = self.next_item()
        if pending is None or pending.id != item.id:
            now = f"the pending item is {pending.id}" if pending else "the test is over"
            cure = " To revise an earlier answer, use change()." if item.id in self._responses else ""
            raise InputError(f"Item {name} cannot be answered now: {now}.{cure}")
        return item

    def _record(self, item: Item | PretestItem, response: int | None) -> None:
        """Log an answer, a skip or a change. The step never learns of a pretest item."""
        if response is not None:
            item.check_code(response)
            response = int(response)
        j = self._plan.position.get(item.id)
        if j is not None:
            self._stepper.record(j, SKIPPED if response is None else item.level(response))
        elif item.id not in self._responses:
            self._n_pretest_shown += 1
        self._log.append((item.id, response))
        self._responses[item.id] = response

    @property
    def log(self) -> tuple[Event, ...]:
        """Every answer, skip and change in order, as an item with its code or None."""
        return tuple(self._log)

    @property
    def responses(self) -> dict[str, int | None]:
        """Each item shown, in order, with its present answer."""
        return dict(self._responses)

    @property
    def finished(self) -> bool:
        """Whether the test is over."""
        return self.next_item() is None

    @property
    def flags(self) -> tuple[str, ...]:
        """Critical items that were endorsed at any time, even if the answer has changed since."""
        flagging = self._plan.flagging_codes
        return tuple(dict.fromkeys(name for name, code in self._log if code in flagging.get(name, ())))

    @property
    def result(self) -> Result:
        """The result so far. It has a classification only once no item that counts is left."""
        outcome, plan = self._stepper.take(), self._plan
        if not plan.has_domains:
            return Result(**self._scale_fields(plan.scale, 0))
        domains = {
            name: DomainResult(**self._scale_fields(scale, number))
            for number, (name, scale) in enumerate(plan.scales.items())
        }
        fields: dict[str, Any] = dict.fromkeys(["unbounded", *(field.name for field in SCALE_FIELDS)])
        fields |= _overall_class([domains[name] for name, scale in plan.scales.items() if scale.cut is not None])
        fields["n_items"] = sum(domain.n_items for domain in domains.values())
        fields["stopped_by"] = REASONS[outcome.reason] if outcome.n_candidates == 0 else None
        return Result(**fields, **self._item_fields(None), domains=domains)

    def _scale_fields(self, scale: ScalePlan, number: int) -> dict[str, Any]:
        """Return the fields of one scale's result."""
        levels = scale.past_gate(scale.columns_of(self._stepper.answers[None]))
        cells = {
            name: column.item(0)
            for name, column in scale_columns(scale, self._stepper.scales[:, number], levels).items()
        }
        declared = DOMAIN_FIELDS if scale.is_domain else SCALE_FIELDS
        fields = {field.name: field.from_cell(cells.get(field.name)) for field in declared}
        fields["unbounded"] = cells.get("unbounded") or None
        if self._stepper.take().n_candidates > 0:  # a domain that is finished now may still be taken up again
            fields["stopped_by"] = None
        return fields | self._item_fields(scale.bank.items[0].domain if scale.is_domain else None)

    def _item_fields(self, domain: str | None) -> dict[str, Any]:
        """Return the fields of a result that say what was asked, in one domain or, for None, in the whole test."""
        plan = self._plan
        shown = {
            name: code for name, code in self._responses.items() if domain in (None, plan.items_by_id[name].domain)
        }
        counted = {name: code for name, code in shown.items() if name in plan.position}
        return {
            "answers": {name: code for name, code in counted.items() if code is not None},
            "skipped": tuple(name for name, code in counted.items() if code is None),
            "flags": tuple(name for name in self.flags if name in shown),
            "unanswered_critical": tuple(name for name in shown if shown[name] is None and name in plan.flagging_codes),
            "full_form": self._full_form,
        }

    def to_json(self) -> str:
        """Save the session.

        Returns
        -------
        str
            JSON with the log, the seed, and the digests of the bank and the protocol.
        """
        digests = {"bank": self._plan.bank_digest, "protocol": self._plan.protocol_digest}
        state: dict[str, object] = {"seed": self.seed, "group": self.group, "log": self._log}
        state |= {"earlier": self.earlier.stored} if self.earlier else {}
        state |= {"blueprint": _blueprint_digest(self._plan)} if self.protocol.blueprint else {}
        state |= {"own_prior": True} if _has_own_prior(self.bank, self.protocol) else {}
        return json.dumps({"format": 2, "version": __version__, **digests, **state})

    @classmethod
    def from_log(
        cls,
        bank: BankOrName,
        protocol: ProtocolOrName,
        log: Iterable[Event],
        *,
        seed: int,
        group: str | None = None,
        earlier: Earlier | Normal | None = None,
    ) -> Self:
        """Resume from a log, which is taken as a record of what was shown even if the rules would ask otherwise.

        Parameters
        ----------
        bank : Bank, str or Path
            The items.
        protocol : Protocol, str or Path
            The rules.
        log : iterable of (str, int or None)
            As `Session.log` gives it.
        seed : int
            The session's `seed`.
        earlier : optional
            The session's `earlier`.
        group : str, optional
            The group whose parameters apply, for a bank that has groups.

        Returns
        -------
        Session
            The resumed session.
        """
        session = cls(bank, protocol, seed=seed, group=group, earlier=earlier, force=True)
        for item, response in log:
            session._record(session._item_named(item), response)
        return session

    @classmethod
    def from_json(cls, bank: BankOrName, protocol: ProtocolOrName, text: str) -> Self:
        """Resume a saved session, under the bank and the protocol that it began with.

        If a shipped bank or protocol has changed since, the earlier edition is used. Any other change is refused.

        Parameters
        ----------
        bank : Bank, str or Path
            The items.
        protocol : Protocol, str or Path
            The rules.
        text : str
            What `to_json` returned.

        Returns
        -------
        Session
            The resumed session.

        Examples
        --------
        >>> session = ce.Session(ce.load_bank("phq9"), ce.load_protocol("phq9-short"))
        >>> session.answer("phq2", 0)
        >>> session.answer("phq9", 1)
        >>> ce.Session.from_json(session.bank, session.protocol, session.to_json()).flags
        ('phq9',)
        """
        if len(text) > _MAX_SAVED:
            raise InputError(f"A saved session can be at most {_MAX_SAVED:,} characters long.")
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The saved session is not valid JSON: {error}.") from None
        saved = _Saved.checked(data, "The saved session")
        bank = as_bank(bank)
        protocol = as_protocol(protocol)
        bank = _as_saved(bank, saved.bank, saved.format)
        protocol = _as_saved(protocol, saved.protocol, saved.format)
        if saved.own_prior != _has_own_prior(bank, protocol):
            raise InputError("The protocol's prior has changed since this session was saved. Resume it as it began.")
        if saved.blueprint != _blueprint_digest(plan_for(bank, protocol, saved.group)):
            raise InputError(
                "The bank's columns that the blueprint names have changed since this session was saved. Resume it "
                "with the bank that it began with."
            )
        return cls.from_log(bank, protocol, saved.log, seed=saved.seed, group=saved.group, earlier=saved.earlier)
