"""A test: a bank under a protocol, as a list of scales. A bank without domains is the case of one scale."""

from functools import cached_property
from typing import TYPE_CHECKING

from catengine.cat.domain_rules import check_domain_limits, domain_protocols
from catengine.cat.lowering import step_arrays
from catengine.cat.sampling import asks_everything, full_form_protocol
from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.cat.state import StepArrays
from catengine.errors import InputError, listed
from catengine.findings import advice
from catengine.spec.bank import Bank
from catengine.spec.flags import flagging_codes
from catengine.spec.item import Item, PretestItem
from catengine.spec.protocol import Protocol
from catengine.spec.schema import name_key

if TYPE_CHECKING:
    from catengine.cat.blueprint import Blueprint, ShadowPlan


class Plan(ItemRules):
    """A bank under one protocol, for one group of respondents.

    `scales` has each domain's plan by its name. The scale of a bank without domains has the name "".
    """

    def __init__(self, bank: Bank, protocol: Protocol, group: str | None = None) -> None:
        protocols = domain_protocols(bank, protocol)
        super().__init__(bank, protocol, group)
        self.codes_assumed = not bank.declares_codes and protocol.first_code is None
        self._given_bank, self._group = bank, group
        self._check_content()
        self.has_domains = bool(protocols)
        if self.has_domains:
            self.scales = {name: self._domain(name, rules) for name, rules in protocols.items()}
            check_domain_limits(self, self.scales)
        else:
            self.scales = {"": ScalePlan(bank, protocol, group)}
        self.scale_numbers = bank.domain_numbers if self.has_domains else [0] * len(bank)  # of each item
        self.has_cut = any(scale.cut is not None for scale in self.scales.values())

    @property
    def scale(self) -> ScalePlan:
        """The only scale, for the jobs that take no bank with domains."""
        if self.has_domains:
            self.bank.require_one_domain()
        return self.scales[""]

    @cached_property
    def bank_digest(self) -> str:
        """The digest of the bank as it was given, before its codes and its group were settled."""
        return self._given_bank.digest

    @cached_property
    def protocol_digest(self) -> str:
        return self.protocol.digest

    def under(self, protocol: Protocol) -> "Plan":
        """Return the plan of the same bank and group under other rules."""
        return Plan(self._given_bank, protocol, self._group)

    @cached_property
    def full_form(self) -> "Plan":
        """The plan for the respondents who are drawn to be asked every item."""
        return self.under(full_form_protocol(self.protocol))

    @cached_property
    def asks_everything(self) -> bool:
        return asks_everything(self.bank, self.protocol)

    @cached_property
    def items_by_id(self) -> dict[str, Item | PretestItem]:
        return {item.id: item for item in self.bank.all_items}

    @cached_property
    def critical_to_ask(self) -> list[str]:
        """The ids of the critical items that every test asks."""
        are_asked = self.protocol.ask_critical or self.asks_everything
        return self.bank.critical_ids if are_asked else []

    @cached_property
    def flagging_codes(self) -> dict[str, list[int]]:
        """The answers that raise each critical item's flag, by its id."""
        return flagging_codes(self.bank, self.protocol)

    @cached_property
    def blueprint(self) -> "Blueprint":
        from catengine.cat.blueprint import Blueprint  # SciPy's solver takes long to import

        return Blueprint(self.bank, self.protocol.blueprint)

    @cached_property
    def shadow_plan(self) -> "ShadowPlan":
        from catengine.cat.blueprint import ShadowPlan

        return ShadowPlan(self.blueprint, self, self.scales)

    def with_blueprint(self, arrays: StepArrays) -> StepArrays:
        """Return arrays for asking items. Those for scoring need no blueprint."""
        return arrays._replace(blueprint=self.shadow_plan.arrays) if self.protocol.blueprint else arrays

    @cached_property
    def _limited_arrays(self) -> StepArrays:
        return step_arrays(self, list(self.scales.values()), self.max_items)

    @cached_property
    def arrays(self) -> StepArrays:
        """The bank and the protocol, compiled to arrays for the step."""
        return self.with_blueprint(self._limited_arrays)

    @cached_property
    def full_length_arrays(self) -> StepArrays:
        """The same without the blueprint, on a grid that suits any number of answers, as a full form can give."""
        if self.max_items == len(self.bank):
            return self._limited_arrays
        return step_arrays(self, list(self.scales.values()), len(self.bank))

    def _domain(self, name: str, rules: Protocol) -> ScalePlan:
        try:
            return ScalePlan(self.bank.part(name), rules, None, self.bank.members(name))
        except InputError as error:
            raise InputError(f"Domain {name}: " + error.message) from None

    def _check_content(self) -> None:
        """Refuse content shares that are not those of the bank's areas. A whole domain may go without areas."""
        named = dict.fromkeys(map(name_key, self.protocol.select.content))
        if not named:
            return
        by_domain: dict[str, dict[str, None]] = {}
        for item in self.bank.items:
            by_domain.setdefault(item.domain, {})[name_key(item.content)] = None
        balanced = [areas for areas in by_domain.values() if any(areas)] or [{"": None}]
        areas = {area: None for domain_areas in balanced for area in domain_areas}
        if areas.keys() != named.keys():
            raise InputError(
                f"The protocol balances the content areas {listed(named)}, but the bank's 'content' column has "
                f"{listed(area or '(empty)' for area in areas)}. Give each area a share."
            )
        if len(named) > 1 and max(map(len, balanced)) == 1:
            raise InputError(
                "Content balancing holds within each domain, and no domain has two content areas. "
                + advice("Share the items out among the domains with min_items and max_items in {per_domain}.")
            )
