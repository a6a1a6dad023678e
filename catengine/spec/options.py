"""Groups of options, declared once for the commands, for study files and for the service's config file."""

from pathlib import Path
from typing import Any

from pydantic import Field

from catengine.spec.item import Model
from catengine.spec.rules import Estimator, SelectorName
from catengine.spec.schema import Frozen, Names


def described(default: Any, placeholder: str, text: str) -> Any:
    """Declare an option with its help text, and with the placeholder that `--help` shows for its value."""
    return Field(default, description=text, title=placeholder)


class BankOptions(Frozen):
    """Options for loading a bank: its coding, model, scaling and domain."""

    model: Model | None = described(None, "", "The bank's model, if its file does not say.")
    scaling: float | None = described(None, "D", "1.7 if the bank's slopes are on the normal metric.")
    first_code: int | None = described(None, "N", "The code of the lowest answer, as in 0 or 1.")
    domain: str | None = described(None, "NAME", "Use only this domain of a bank that has several.")
    attributes: str | None = described(None, "FILE", "A table of further columns for the items, for a blueprint.")

    @property
    def for_loading(self) -> dict[str, Any]:
        """These options as the keyword arguments of `load_bank`."""
        return {name: getattr(self, name) for name in BankOptions.model_fields}

    def for_loading_from(self, folder: Path) -> dict[str, Any]:
        """The same, for a file that gives its paths from `folder`."""
        return self.for_loading | {"attributes": self.attributes and folder / self.attributes}


class Sampling(Frozen):
    """Values that replace a protocol's own, for what a live test draws at random so that its bank can learn."""

    pretest_items: int | None = described(None, "N", "Give each respondent N of the bank's pretest items.")
    full_form_share: float | None = described(None, "0.1", "Ask this share of the respondents, at random, every item.")


class Overrides(Sampling):
    """Values that replace a protocol's own."""

    estimator: Estimator | None = described(None, "", "How θ is estimated.")
    select: SelectorName | None = described(None, "", "How the next item is chosen.")
    randomesque: int | None = described(None, "N", "Pick at random among the N best items.")
    max_exposure: float | None = described(None, "0.25", "Show no item to more than this share of the respondents.")
    avoid_repeats: int | None = described(None, "N", "Avoid the items of a person's last N sessions.")
    start_theta: float | None = described(None, "THETA", "Choose the first item for this θ.")
    min_items: int | None = described(None, "N", "Ask at least this many items.")
    max_items: int | None = described(None, "N", "Ask at most this many items.")
    se: float | None = described(None, "X", "Stop once the SE is below X; 0 drops the rule.")
    cut: float | None = described(None, "THETA", "Classify as above the cut-off when θ exceeds this.")
    cut_sum: int | None = described(None, "N", "Classify against a full-form sum of N or more.")
    confidence: float | None = described(None, "0.99", "Stop once this interval clears the cut-off; 0 drops the rule.")
    curtail: bool | None = described(None, "", "Stop once the answers settle the cut-off on the sum.")
    band: float | None = described(None, "0.95", "Stop once a severity band is this likely; 0 drops the rule.")
    first: Names = described((), "ITEM,…", "Ask these first, in this order. They raise no flag.")
    always: Names = described(
        (), "ITEM,…", "Also ask these always, and flag endorsements; 'none' drops the critical items."
    )
    together: bool | None = described(None, "", "Ask each domain's items one after another.")
    per_domain: Names = described(
        (), "NAME.RULE=X,…", "Rules for single domains, as in bdi.cut_sum=14,bdi.confidence=0.95,ais.max_items=3."
    )

    @property
    def given(self) -> dict[str, Any]:
        """The values that were set, as keyword arguments of `Protocol.override`."""
        return self.model_dump(include=set(Overrides.model_fields), exclude_defaults=True)
