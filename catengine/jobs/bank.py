"""List, show, export and join banks, and generate example responses from one."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from catengine.display.text import aligned
from catengine.errors import InputError, listed
from catengine.files.banks import bank_csv, bank_files, exported_csv, load_bank
from catengine.files.output import as_csv
from catengine.files.protocols import load_protocol
from catengine.files.shipped import shipped
from catengine.findings import Finding, joined
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, as_text, describe
from catengine.spec.bank import Bank
from catengine.spec.failures import failures
from catengine.spec.options import BankOptions
from catengine.spec.protocol import Normal

GENERATED_FILE = "generated.csv"


def list_shipped(listener: Listener = QUIET) -> JobResult:
    """List the shipped banks and protocols, with their titles."""
    banks = aligned([(f"  {name}", load_bank(name).about.title) for name in shipped("bank")])
    protocols = aligned([(f"  {name}", load_protocol(name).title) for name in shipped("protocol")])
    return JobResult([joined(["Banks", banks, "Protocols", protocols], "\n")])


def show_bank(name: str, listener: Listener = QUIET, *, loading: BankOptions) -> JobResult:
    """Describe a bank and its parameters. Its page has the curves too."""
    bank = load_bank(name, **loading.for_loading)
    from catengine.report.bank import bank_page, parameter_table

    about = bank.about
    facts = filter(None, [about.title, describe(bank), about.source, about.population, about.terms])
    blocks = [joined(facts, "\n"), as_text(parameter_table(bank))]
    remarks = ["Warning: " + failure for failure in failures(bank)] + ["Note: " + note for note in about.notes]
    if remarks:
        blocks.append(joined(remarks, "\n"))
    return JobResult(blocks, page=partial(bank_page, bank))


class Export(NamedTuple):
    """A bank as one file. Its text may be piped to another program, so the warning is kept apart."""

    file_name: str
    text: str
    warning: Finding | None = None


def export_bank(name: str, layout: str, *, loading: BankOptions) -> Export:
    """Return a bank in the layout of catengine, mirt or catR."""
    bank = load_bank(name, **loading.for_loading)
    file_name = f"{bank.name}-{layout}.csv"
    if layout == "catengine":
        return Export(file_name, bank_csv(bank))
    features = {
        "answer codes": bank.declares_codes,
        "parameters per group": bool(bank.groups),
        "critical items": bool(bank.critical_ids),
        "distribution of θ": bank.about.latent is not None,
        "mark as failed": bool(bank.failure),
    }
    lost = ", ".join(feature for feature, is_used in features.items() if is_used)
    warning = Finding("export_incomplete", f"this layout leaves out the bank's {lost}.") if lost else None
    return Export(file_name, exported_csv(bank, layout), warning)


def _one_scale(name: str, path: str) -> Bank:
    """Load a bank to join. From a bank with domains, take the domain of that name."""
    whole = load_bank(path)
    if not (domains := whole.domains):
        return whole
    if name.casefold() not in map(str.casefold, domains):
        raise InputError(
            f"{path} has the domains {listed(domains, len(domains))}. Name each one to take, as in "
            f"{next(iter(domains))}={path}."
        )
    return load_bank(path, domain=name)


def join(
    banks: Mapping[str, str],
    listener: Listener = QUIET,
    *,
    responses: Path | None = None,
    reading: ReadingOptions,
    force: bool = False,
) -> JobResult:
    """Join banks, each by the name of its domain, and fit their correlations if there are responses."""
    from catengine.calibration.fitting.join import join_banks

    scales = {name: _one_scale(name, path) for name, path in banks.items()}
    ids = [item for scale in scales.values() for item in scale.ids]
    table = reading.table(responses, ids) if responses else None
    bank = join_banks(scales, table, force=force, reading=reading.resolved)
    lines = [describe(bank), *bank.about.notes]
    for name, correlations in zip(bank.domains, bank.about.correlations, strict=False):  # none without responses
        lines.append(" ".join([*(f"{r:6.3f}" for r in correlations), name]))
    return JobResult([joined(lines, "\n")], partial(bank_files, bank, "bank"))


def generate(
    name: str,
    listener: Listener = QUIET,
    *,
    loading: BankOptions,
    n: int,
    population: Normal | None = None,
    missing: float = 0.0,
    seed: int = 1,
) -> JobResult:
    """Generate example responses from a bank's model."""
    from catengine.simulation import examples

    bank = load_bank(name, **loading.for_loading)
    table = examples.generate(bank, n, population=population, missing=missing, seed=seed)
    text = f"{describe(bank)}\nGenerated {n:,} rows from the bank's model. They come from no real person."
    return JobResult([text], lambda: {GENERATED_FILE: as_csv(table)})
