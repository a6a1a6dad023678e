"""The bank: its items, and what holds for them together."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, TypeVar

from pydantic import Field, ValidationInfo, field_validator, model_validator

from catengine.errors import InputError, listed, suggest
from catengine.findings import advice
from catengine.spec.about import MAX_DOMAINS, About, Domain, Scale
from catengine.spec.item import Item, PretestItem
from catengine.spec.schema import Frozen, digest_of, name_key

if TYPE_CHECKING:
    import pandas as pd

MAX_ITEMS = 5000
AnyItem = TypeVar("AnyItem", Item, PretestItem)
# What no result depends on. A new field counts toward the digest unless it is named here. A blueprint does
# depend on attributes, so a saved session has a digest of its rules' items.
_DESCRIPTIVE = dict.fromkeys(("label", "options", "se", "recorded_as", "attributes"), True)
_ABOUT_TEXTS = ("title", "source", "population", "reference", "terms", "notes", "anchors", "added", "metric")
_ABOUT_DESCRIPTIVE = dict.fromkeys(_ABOUT_TEXTS, True) | {
    "scale": {"name"},
    "domains": {"__all__": {"title": True, "reference": True, "metric": True, "scale": {"name"}}},
}


class Bank(Frozen):
    """An item bank. `load_bank` reads one, and `fit` estimates one.

    Parameters
    ----------
    items : sequence of Item
        The items, in the order that breaks ties.
    pretest : sequence of PretestItem
        Items that have no parameters yet. They are asked if a protocol sets `pretest_items`, and count toward no score.
    group_by : str
        The variable whose values `groups` names.
    groups : dict
        For each group, the items whose parameters differ in it.
    about : dict
        The title, source, population, terms, notes, reporting scale, bands, reliable change and gate, the
        `latent` distribution, and the `domains` with their `correlations`.
    name : str
        What messages and reports call it.
    read_as : str
        The layout, model and metric in which its file was read.
    failure : str
        Why it must not be used without ``force=True``, if its fit failed.
    coding_stated : bool
        Whether tables are known to start at the items' first codes, so that no other coding is considered.

    Examples
    --------
    >>> ce.Bank(items=[ce.Item(id="sad", a=2.1, b=[0.6]), ce.Item(id="tired", a=1.3, b=[0.2])]).ids
    ['sad', 'tired']
    """

    items: tuple[Item, ...] = Field(min_length=1, max_length=MAX_ITEMS)
    pretest: tuple[PretestItem, ...] = Field((), max_length=MAX_ITEMS)
    group_by: str = ""
    groups: dict[str, tuple[Item, ...]] = {}
    about: About = About()
    name: str = "bank"
    read_as: str = ""
    failure: str = ""
    coding_stated: bool = Field(False, exclude=True)

    @field_validator("pretest")
    @classmethod
    def _coded_like_the_items(cls, pretest: tuple[PretestItem, ...], known: ValidationInfo) -> tuple[PretestItem, ...]:
        first_code = known.data["items"][0].first_code if known.data.get("items") else None
        return pretest if first_code is None else tuple(item.coded_from(first_code, "The bank") for item in pretest)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for items in (self.all_items, *self.groups.values()):
            counts = Counter(name_key(item.id) for item in items)
            twice = [item.id for item in items if counts[name_key(item.id)] > 1]
            if twice:
                raise ValueError(f"item {twice[0]} appears more than once. Give each item one row and its own id")
        codes = {item.id: item.codes_by_level for item in self.items}
        for group, items in self.groups.items():
            for item in items:
                if codes.get(item.id) != item.codes_by_level:
                    raise ValueError(
                        f"item {item.id} of group {group} needs a row with no group and the same answer codes"
                    )
        return self

    @model_validator(mode="after")
    def _sound_gate(self) -> Self:
        gate = self.about.gate
        if gate is None:
            return self
        asked = set(map(name_key, gate.any_of))
        opened = set(map(name_key, gate.opens))
        unknown = (asked | opened) - set(map(name_key, self.ids))
        if faulty := unknown | (asked & opened):
            raise ValueError(f"the gate names {min(faulty)}, which must be an item of the bank, and on one side only")
        if len({item.domain for item in self.items if name_key(item.id) in asked | opened}) > 1:
            raise ValueError("the items of the gate must all be of one domain")
        return self

    @model_validator(mode="after")
    def _sound_domains(self) -> Self:
        """Check that the items' domains are those that the bank describes."""
        used = list(dict.fromkeys(item.domain for item in self.items))
        about = self.about
        if "" in used and len(used) > 1:
            raise ValueError(
                f"{listed(item.id for item in self.items if not item.domain)} have no domain. Give them one"
            )
        if len(set(map(name_key, used))) < len(used) or len(used) > MAX_DOMAINS:
            raise ValueError(f"a bank has at most {MAX_DOMAINS} domains, each spelt in one way, not {listed(used, 30)}")
        if strays := [item.id for item in self.pretest if len(used) > 1 and item.domain not in used]:
            raise ValueError(f"give each of the pretest items {listed(strays)} one of the domains {listed(used)}")
        described = [domain.name for domain in about.domains]
        if described and (sorted(described) != sorted(used) or len(used) < 2):
            raise ValueError(
                f"the TOML file describes the domains {listed(described)}, but the items have "
                f"{listed(filter(None, used)) or 'none'}. Give two or more domains one [[domains]] table each"
            )
        if len(used) > 1 and (about.bands or about.reliable_change):
            raise ValueError("in a bank with domains, 'bands' and 'reliable_change' belong in a [[domains]] table")
        if len(used) > 1 and about.latent:
            raise ValueError("the domains of a bank are jointly normal, so it can have no [latent] table")
        return self

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"<Bank {self.name}: {len(self)} items ({listed(self.ids, 4)})>"

    __str__ = __repr__

    @property
    def label(self) -> str:
        """Its name or, since every calibration writes a file named bank, its title."""
        has_default_name = self.name.partition("-")[0] == "bank"
        has_short_title = 0 < len(self.about.title) <= 60
        return self.about.title if has_default_name and has_short_title else self.name

    @property
    def ids(self) -> list[str]:
        return [item.id for item in self.items]

    @property
    def critical_ids(self) -> list[str]:
        """The critical ones among the items that count."""
        return [item.id for item in self.items if item.critical is not None]

    @property
    def all_items(self) -> list[Item | PretestItem]:
        """The items that count, and then the pretest items."""
        return [*self.items, *self.pretest]

    @property
    def domains(self) -> dict[str, Domain]:
        """The domains by name, in the order of their correlations. A bank of one scale has none."""
        used = dict.fromkeys(item.domain for item in self.items)
        described = self.about.domains or [Domain(name=name) for name in used if len(used) > 1]
        return {domain.name: domain for domain in described}

    def domain_named(self, name: str) -> str:
        for known in self.domains:
            if name_key(known) == name_key(name):
                return known
        cure = suggest(str(name), self.domains) if self.domains else "It has one scale, so name none."
        raise InputError(f"Bank {self.name} has no domain '{name}'. {cure}")

    @property
    def domain_numbers(self) -> list[int]:
        """The position of each item's domain."""
        names = list(self.domains)
        return [names.index(item.domain) for item in self.items]

    def members(self, domain: str) -> list[int]:
        """The positions of a domain's items."""
        return [j for j, item in enumerate(self.items) if item.domain == domain]

    def part(self, domain: str) -> "Bank":
        """Return one domain as a bank of its own.

        Parameters
        ----------
        domain : str
            The domain's name.

        Returns
        -------
        Bank
            Its items, bands and reporting scale.
        """
        described = self.domains[self.domain_named(domain)]
        items = tuple(item for item in self.items if item.domain == described.name)
        ids = {item.id for item in items}
        about = {key: value for key, value in described.reporting.items() if value}
        about |= {"domains": (), "correlations": (), "title": described.title or described.name}
        if self.about.metric and not described.metric:  # or all domains would seem to be one scale
            about["metric"] = f"{self.about.metric}/{described.name}"
        about["added"] = tuple(name for name in self.about.added if name in ids)
        gate = self.about.gate
        if gate and self.ids[self.indices(gate.any_of)[0]] not in ids:
            about["gate"] = None
        groups = {name: tuple(item for item in given if item.id in ids) for name, given in self.groups.items()}
        pretest = tuple(item for item in self.pretest if item.domain == described.name)
        fields = {"items": items, "pretest": pretest, "groups": groups, "name": f"{self.name}-{described.name}"}
        return self.model_copy(update=fields | {"about": self.about.model_copy(update=about)})

    @property
    def scoring(self) -> str:
        """How the parameters were read, and which items are reversed."""
        flipped = [item.id for item in self.items if item.reverse]
        return f"{self.read_as}; reverse-scored: {listed(flipped)}" if flipped else self.read_as

    def to_frame(self) -> "pd.DataFrame":
        """Return the items as a table, with the columns of a bank's CSV file. `load_bank` takes it back.

        Returns
        -------
        DataFrame
            One row for each item. Its `attrs` hold what the bank's TOML file does, such as the bands.

        Examples
        --------
        >>> frame = ce.load_bank("phq9").to_frame()
        >>> ce.load_bank(frame[frame.a > 2]).ids[:2]
        ['phq1', 'phq2']
        """
        from catengine.files.banks import bank_frame

        return bank_frame(self)

    def require_one_domain(self) -> None:
        if self.domains:
            raise InputError(
                f"Bank {self.name} has the domains {listed(self.domains, MAX_DOMAINS)}, and this needs one scale. "
                + advice("Choose it with {domain} when you load the bank.", domain=next(iter(self.domains)))
            )

    def indices(self, names: Iterable[str]) -> list[int]:
        """The positions of items, named in any letter case."""
        names = list(names)
        known = {name_key(item.id): j for j, item in enumerate(self.items)} if names else {}
        for name in names:
            if name_key(name) not in known:
                pretest_item = self.item_named(name)  # refuses any other name
                raise InputError(f"{pretest_item.id} is a pretest item, so it has no parameters yet. Name another.")
        return [known[name_key(name)] for name in names]

    def item_named(self, name: str) -> Item | PretestItem:
        """The item or the pretest item that is named in any letter case."""
        return self.items_named([name])[0]

    def items_named(self, names: Iterable[str]) -> list[Item | PretestItem]:
        known = {name_key(item.id): item for item in self.all_items}
        items = []
        for name in names:
            if name_key(name) not in known:
                ids = [item.id for item in self.all_items]
                raise InputError(f"Bank {self.name} has no item '{name}'. {suggest(str(name), ids)}")
            items.append(known[name_key(name)])
        return items

    @property
    def declares_codes(self) -> bool:
        return all(item.first_code is not None for item in self.items)

    @property
    def lowest_sum(self) -> int:
        return sum(item.first_code or 0 for item in self.items)

    @property
    def highest_sum(self) -> int:
        return sum(item.codes[-1] for item in self.items)

    @property
    def digest(self) -> str:
        """A digest of all that affects results, so not of labels, notes or standard errors.

        Defaults are left out, so a field added later changes no digest.
        """
        item = {"__all__": _DESCRIPTIVE}
        scored = {"items": item, "pretest": item, "groups": {"__all__": item}, "about": _ABOUT_DESCRIPTIVE}
        unused = dict.fromkeys(("name", "read_as", "group_by", "failure"), True)
        data = self.model_dump(mode="json", exclude=scored | unused, exclude_defaults=True)  # type: ignore[arg-type]
        return digest_of({key: value for key, value in data.items() if value})

    @property
    def parameter_digest(self) -> str:
        """A digest of the item parameters alone, which ties a designed tree to its bank."""
        return digest_of([(i.id, i.model, i.a, i.b, i.reverse, i.categories, *i.asymptotes) for i in self.items])

    @property
    def metric(self) -> str:
        """The identity of its scale of θ. Scores compare between banks that share it."""
        return self.about.metric or self.parameter_digest

    def scale_note(self, scale: Scale | None) -> list[str]:
        """Say which population the scores on a reporting scale are relative to, if there is such a scale."""
        if scale is None:
            return []
        return [
            f"{scale.name}-scores have mean {scale.mean:g} and SD {scale.sd:g} in this population: {self.reference}"
        ]

    @property
    def reference(self) -> str:
        """The population in which θ has mean 0 and SD 1."""
        unnamed = f"the reference sample of bank {self.name}, which its files do not describe."
        return self.about.reference or self.about.population or unnamed

    def coded_from(self, first_code: int | None) -> "Bank":
        """This bank, with `first_code` for the items that do not declare their own."""
        if first_code is None or self.declares_codes:
            return self

        def coded(items: tuple[AnyItem, ...], first_code: int = first_code) -> tuple[AnyItem, ...]:
            return tuple(item.coded_from(first_code, f"Bank {self.name}") for item in items)

        groups = {group: coded(items) for group, items in self.groups.items()}
        return self.model_copy(update={"items": coded(self.items), "pretest": coded(self.pretest), "groups": groups})

    def group_named(self, group: str) -> str:
        for known in self.groups:
            if name_key(group) in (name_key(known), name_key(f"{self.group_by}={known}")):
                return known
        cure = suggest(str(group), self.groups) if self.groups else "It has no parameters per group."
        raise InputError(f"Bank {self.name} has no group '{group}'. {cure}")

    def for_group(self, group: str | None) -> "Bank":
        """This bank with one group's parameters. With no group, everyone's apply."""
        if group is None:
            return self
        differing = {
            item.id: {key: getattr(item, key) for key in ("a", "b", "lower", "upper", "model", "merged", "se")}
            for item in self.groups[self.group_named(group)]
        }
        items = tuple(item.model_copy(update=differing.get(item.id, {})) for item in self.items)
        return self.model_copy(update={"items": items, "groups": {}})
