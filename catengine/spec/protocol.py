"""The protocol: how to test."""

import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from catengine.compute.arrays import Floats
from catengine.errors import listed
from catengine.findings import advice
from catengine.spec.about import Scale
from catengine.spec.bank import MAX_ITEMS, Bank
from catengine.spec.blueprint import MAX_RULES, BlueprintRule, checked_rule
from catengine.spec.distribution import FittedDistribution
from catengine.spec.item import Code
from catengine.spec.options import Overrides
from catengine.spec.overriding import overridden
from catengine.spec.rules import BestItem, Card, Estimator, Rule, Selection, Selector, Theta, Tree
from catengine.spec.schema import Frozen, Names, digest_of


class Normal(Frozen):
    """A normal distribution of θ, as a prior or as a population to draw from.

    Parameters
    ----------
    mean, sd : float
        Its mean and standard deviation.

    Examples
    --------
    >>> ce.Protocol(prior=ce.Normal(mean=0.5)).prior.sd
    1
    """

    mean: Theta = 0
    sd: float = Field(1, ge=0.05, le=20)

    @property
    def floor_share(self) -> float:
        return 0.0

    @property
    def finest_sd(self) -> float:
        return self.sd

    def describe(self) -> str:
        return f"a normal distribution with mean {self.mean:g} and SD {self.sd:g}"

    def log_weights(self, nodes: Floats) -> Floats:
        """Return the logs of its weights on evenly spaced nodes. The weights sum to 1."""
        density = -0.5 * ((nodes - self.mean) / self.sd) ** 2
        return density - math.log(np.exp(density).sum())

    def from_standard_normal(self, z: Floats) -> Floats:
        """Return the θ that has the same rank as each standard normal value."""
        return self.mean + self.sd * z


STANDARD_NORMAL = Normal.model_construct()


def distribution_of(bank: Bank) -> Normal | FittedDistribution:
    """Return the distribution of θ in the bank's own population."""
    return bank.about.latent or STANDARD_NORMAL


class DomainRules(Frozen):
    """What holds for one domain, in place of the protocol's own rules. The limits count that domain's items."""

    min_items: int = Field(1, ge=1)
    max_items: int | None = Field(None, ge=1)
    se: float | None = Field(None, ge=0)
    cut: Theta | None = None
    cut_sum: int | None = None
    confidence: float | None = Field(None, ge=0, lt=1)
    band: float | None = Field(None, ge=0, lt=1)
    curtail: bool = False


def _settings(values: dict[str, float]) -> list[str]:
    return [f"{key} {value:g}" for key, value in values.items()]


class Protocol(Frozen):
    """The rules of a test: how to estimate θ, select items and stop. docs/formats.md lists each rule's settings.

    Parameters
    ----------
    format : int
        The version of the file format.
    title : str
        What reports call it.
    notes : sequence of str
        Free text.
    estimator : {"eap", "map", "mle", "wle"}
        The estimator of θ.
    min_items, max_items : int
        The fewest and the most answers. Skips count toward neither.
    cut : float, optional
        A cut-off on θ. Above means θ > `cut`.
    cut_sum : int, optional
        A cut-off on the full form's sum. Above means this sum or more.
    open_sum_cut : float, optional
        A cut-off on θ for a test that ends with its sum undetermined. By default it takes the more probable side.
    first_code : int, optional
        The first code that `cut_sum` counts in, if the bank declares none.
    always : sequence of str
        Items that are asked first and that raise a flag.
    ask_critical : bool
        Whether the bank's critical items are asked first.
    follow_gate : bool
        Whether the items behind the bank's gate are left out, and count as the lowest answer, when it is closed.
    prior : Normal
        The prior distribution of θ. If none is given, it is the one that the bank stores, or else standard normal.
    scale : dict, optional
        A reporting scale, with `name`, `mean` and `sd`.
    select : str or dict
        The selector: its name, or its `kind` with its settings.
    stop : sequence of str or dict
        The stopping rules, given likewise.
    blueprint : sequence of dict
        Rules on the items that every test shows, as in ``{"where": {"subdomain": "impact"}, "min": 2, "max": 6}``.
    exposure_population : Normal, optional
        The respondents for whom the selector's `max_exposure` must hold. The default is the prior.
    together : bool
        For a bank with domains, whether each domain's items are asked one after another, in the domains' order.
    domains : dict
        For a bank with domains, each domain's own `min_items`, `max_items`, `se`, `cut`, `cut_sum`, `confidence`,
        `band` and `curtail`.
    pretest_items : int
        How many of the bank's pretest items each respondent gets, at random.
    full_form_share : float
        The share of respondents who are drawn at random to be asked every item.
    tree : dict, optional
        The decision tree that `design` wrote.
    card : dict, optional
        The scorecard that `design` wrote. It takes the place of `select` and `stop`.
    failure : str
        Why it must not be used without ``force=True``, if its design missed a target.

    Examples
    --------
    >>> ce.Protocol(select="mpwi", max_items=8, stop=[{"kind": "se", "below": 0.3}]).describe()
    'EAP, select by mpwi, 1 to 8 items, stop at se below 0.3'
    """

    format: Literal[1] = 1
    title: str = ""
    notes: tuple[str, ...] = ()
    estimator: Estimator = "eap"
    min_items: int = Field(1, ge=1)
    max_items: int | None = Field(None, ge=1)
    cut: Theta | None = None
    cut_sum: int | None = None
    open_sum_cut: Theta | None = None
    first_code: Code | None = None
    always: Names = ()
    ask_critical: bool = True
    follow_gate: bool = False
    prior: Normal = Normal()
    scale: Scale | None = None
    select: Selector = BestItem(kind="mfi")
    stop: tuple[Rule, ...] = ()
    blueprint: tuple[BlueprintRule, ...] = Field((), max_length=MAX_RULES)
    exposure_population: Normal | None = None
    together: bool = False
    domains: dict[str, DomainRules] = {}
    pretest_items: int = Field(0, ge=0, le=MAX_ITEMS)
    full_form_share: float = Field(0, ge=0, le=1)
    tree: Tree | None = None
    card: Card | None = None
    failure: str = ""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        """Take a rule's name for a rule with no settings, and names in any letter case."""

        def rule(given: Any) -> Any:
            given = {"kind": given} if isinstance(given, str) else given
            named = isinstance(given, dict) and isinstance(given.get("kind"), str)
            return given | {"kind": given["kind"].lower()} if named else given

        if not isinstance(data, dict):
            return data
        data = dict(data)
        if isinstance(data.get("estimator"), str):
            data["estimator"] = data["estimator"].lower()
        if misplaced := sorted(data.keys() & Selection.model_fields.keys()):
            raise ValueError(f"'{misplaced[0]}' belongs under [select]")
        if isinstance(data.get("select"), dict):
            data["select"] = {"kind": "mfi"} | data["select"]
        if isinstance(data.get("blueprint"), list | tuple):
            data["blueprint"] = [checked_rule(given, number) for number, given in enumerate(data["blueprint"], 1)]
        if "select" in data:
            data["select"] = rule(data["select"])
        if isinstance(stop := data.get("stop"), str | dict | list | tuple):
            data["stop"] = [rule(given) for given in (stop if isinstance(stop, list | tuple) else [stop])]
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        """Check what needs no bank. A bank can hold the cut-off that a rule needs, so the plan checks that."""
        kinds: list[str] = [rule.kind for rule in self.stop]
        if self.max_items is not None and self.min_items > self.max_items:
            raise ValueError(f"min_items ({self.min_items}) is above max_items ({self.max_items}). Change one")
        if self.cut is not None and self.cut_sum is not None:
            raise ValueError(advice("give a cut-off on θ ({cut}) or on the sum ({cut_sum}), not both"))
        if self.open_sum_cut is not None and self.cut_sum is None:
            raise ValueError("'open_sum_cut' needs a cut-off on the sum. Set 'cut_sum', or remove it")
        if len(set(kinds)) < len(kinds):
            raise ValueError("each kind of stopping rule can appear only once")
        if (self.tree or self.card) and not self.has_cut:
            raise ValueError(
                f"'{'tree' if self.tree else 'card'}' needs a cut-off. " + advice("Set {cut} or {cut_sum}")
            )
        if self.card and (self.tree or self.stop or self.select != BestItem(kind="mfi")):
            raise ValueError(
                "a scorecard sets its own order and stopping rules, so it takes no tree, selector or other rule. "
                "Remove them, or design a new card"
            )
        if self.select.content and not isinstance(self.select, BestItem):
            raise ValueError("content balancing cannot reorder fixed blocks. Remove 'content'")
        return self

    @model_validator(mode="after")
    def _constraints_can_hold(self) -> Self:
        if self.constraints and (self.tree or self.card or not isinstance(self.select, BestItem)):
            raise ValueError(
                f"{listed(self.constraints)} cannot change the items of a fixed form, two stages, a tree or a "
                "scorecard. For a fixed form under a blueprint, use 'catengine short-form --blueprint'"
            )
        if self.blueprint and self.select.content:
            raise ValueError("a blueprint takes the place of content balancing. Write the shares as its rules")
        if self.blueprint and self.follow_gate:
            raise ValueError("a closed gate leaves out items that a blueprint may need. Remove one of the two")
        if self.select.kind == "random" and any(rule.all_or_none for rule in self.blueprint):
            raise ValueError("items that are asked all or none are planned by their information, and not at random")
        n_orders = sum(bool(rule.order_by) for rule in self.blueprint)
        if n_orders + self.together > 1:
            raise ValueError("a test has one order: by one 'order_by', or by 'together'. Keep one")
        return self

    @model_serializer(mode="wrap")
    def _without_unstated_prior(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A copy must not seem to give a prior, which would replace a bank's own."""
        return {key: value for key, value in serialize(self).items() if key != "prior" or self.gives_prior}

    @property
    def gives_prior(self) -> bool:
        return "prior" in self.model_fields_set

    def prior_for(self, bank: Bank) -> Normal | FittedDistribution:
        """Return the prior under which it scores this bank."""
        return self.prior if self.gives_prior else distribution_of(bank)

    def __repr__(self) -> str:
        return f"<Protocol {self.title or self.digest}: {self.describe()}>"

    __str__ = __repr__

    @property
    def has_cut(self) -> bool:
        return self.cut is not None or self.cut_sum is not None

    @property
    def is_random(self) -> bool:
        return self.select.kind == "random" or self.select.randomesque > 1 or self.select.max_exposure < 1

    @property
    def constraints(self) -> list[str]:
        """Which it has of a blueprint, a limit on exposure and rotation, by their keys."""
        select = self.select
        used = {"blueprint": self.blueprint, "max_exposure": select.max_exposure < 1}
        return [key for key, is_used in (used | {"avoid_repeats": select.avoid_repeats}).items() if is_used]

    @property
    def samples(self) -> bool:
        """Whether it draws pretest items, or the respondents who take the full form."""
        return self.pretest_items > 0 or self.full_form_share > 0

    @property
    def needs_seed(self) -> bool:
        return self.is_random or self.samples

    @property
    def scoring_rules(self) -> dict[str, Any]:
        """Its fields that say how to score and classify, without those that select items and stop."""
        fields = self.model_dump(include={"estimator", "prior", "scale", "cut", "cut_sum", "open_sum_cut", "failure"})
        cuts = {name: rules.model_dump(include={"cut", "cut_sum"}) for name, rules in self.domains.items()}
        return fields | {"domains": cuts}

    @property
    def digest(self) -> str:
        """A digest of all that affects results. Defaults are left out, so a field added later changes no digest."""
        texts: dict[str, Any] = {"title": True, "notes": True, "failure": True, "scale": {"name": True}}
        texts["blueprint"] = {"__all__": {"name"}}
        return digest_of(self.model_dump(mode="json", exclude=texts, exclude_defaults=True))

    def describe(self) -> str:
        """The protocol in one line."""
        parts = self._rules_in_words()
        if self.pretest_items:
            parts.append(f"{self.pretest_items} pretest item{'s' if self.pretest_items > 1 else ''} each")
        if self.full_form_share:
            parts.append(f"the full form for {100 * self.full_form_share:g}%")
        return ", ".join(parts)

    def _rules_in_words(self) -> list[str]:
        if self.card:
            return [f"a scorecard of {len(self.card.rows)} rows", self.estimator.upper()]
        parts = [f"a tree of {len(self.tree.nodes):,} nodes; after a skip"] if self.tree else []
        parts.append(self.estimator.upper())
        among = f" (one of the best {self.select.randomesque})" if self.select.randomesque > 1 else ""
        parts.append(f"select by {self.select.kind}{among}")
        parts.append(f"{self.min_items} to {self.max_items or 'all'} items")
        if self.stop:
            rules = [[rule.kind, *_settings(rule.model_dump(exclude={"kind"}))] for rule in self.stop]
            parts.append("stop at " + " or ".join(map(" ".join, rules)))
        if self.blueprint:
            parts.append(f"a blueprint of {len(self.blueprint)} rule{'s' if len(self.blueprint) > 1 else ''}")
        if self.select.max_exposure < 1:
            parts.append(f"no item for more than {100 * self.select.max_exposure:g}%")
        if n_avoided := self.select.avoid_repeats:
            parts.append(f"avoiding the items of the last {f'{n_avoided} sessions' if n_avoided > 1 else 'session'}")
        if self.together:
            parts.append("one domain after another")
        for name, domain_rules in self.domains.items():
            parts.append(f"for {name}: " + " and ".join(_settings(domain_rules.model_dump(exclude_defaults=True))))
        return parts

    def override(self, **values: Any) -> "Protocol":
        """Return a copy with some values replaced.

        Parameters
        ----------
        **values
            `estimator`, `select`, `randomesque`, `start_theta`, `min_items`, `max_items`, `se`, `cut`, `cut_sum`,
            `confidence`, `curtail`, `band`, `first`, `always`, `together`, `per_domain`, `max_exposure`,
            `avoid_repeats`, `pretest_items` and `full_form_share`, as for ``catengine simulate``, or any other field.
            None changes nothing. 0 drops the `se`, `confidence` or `band` rule, and False drops `curtail` or
            `together`. Giving `band` also drops the `se` rule, unless `se` is given too.

        Returns
        -------
        Protocol
            The changed copy. If its rules differ, it has no title or notes.

        Examples
        --------
        >>> ce.load_protocol("precision").override(select="mpwi", max_items=8).describe()
        'EAP, select by mpwi, 4 to 8 items, stop at se below 0.3'
        """
        where = "The protocol with these options"
        values = {key: value for key, value in values.items() if value is not None}
        given = Overrides.checked({key: values.pop(key) for key in Overrides.model_fields if key in values}, where)
        changed = Protocol.checked(overridden(self.model_dump(), given, values), where)
        if changed.digest == self.digest:
            return changed
        # The title and the notes' figures describe the former rules. A failure still counts.
        texts = {"title": "", "notes": (), "failure": self.failure}
        return changed.model_copy(update={key: text for key, text in texts.items() if key not in values})
