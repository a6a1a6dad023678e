"""A study's file, and the cells that it spans."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from catengine.cat.plan import Plan
from catengine.cat.review import Use, review
from catengine.errors import InputError
from catengine.files.banks import load_bank
from catengine.files.protocols import DEFAULT_PROTOCOL, load_protocol
from catengine.files.shipped import locate
from catengine.findings import Finding
from catengine.inputs.formats.text import read_toml
from catengine.simulation.simulator import MAX_N, simulate
from catengine.spec.bank import Bank
from catengine.spec.options import BankOptions, Overrides
from catengine.spec.protocol import Normal, Protocol, distribution_of
from catengine.spec.schema import Frozen, digest_of
from catengine.version import __version__

MAX_CELLS = 100_000
_SEED_DIGITS = 13  # hexadecimal, so that a seed is exact as a float
MEASURES = ("mean_items", "sd_items", "mean_se", "bias", "rmse", "correlation", "true_bias", "true_rmse")
MEASURES_AT_CUT = ("sensitivity", "specificity", "missed_share", "false_alarm_share", "kappa")


class _BankEntry(BankOptions):
    bank: str


class _ProtocolEntry(Overrides):
    protocol: str = DEFAULT_PROTOCOL


class _StudyFile(Frozen):
    format: Literal[1] = 1
    title: str = "Simulation study"
    n: int = Field(10_000, ge=2, le=MAX_N)
    replications: int = Field(10, ge=2)
    seed: int = Field(1, ge=0)
    banks: dict[str, _BankEntry] = Field(min_length=1)
    protocols: dict[str, _ProtocolEntry] = Field(min_length=1)
    populations: dict[str, Normal | None] = Field({"standard": None}, min_length=1)


class Condition(NamedTuple):
    """The names that a study's file gives to one combination."""

    bank: str
    protocol: str
    population: str


@dataclass(frozen=True)
class Cell:
    """One replication of one condition."""

    names: Condition
    replication: int
    digest: str  # of everything but the seed that the result depends on
    bank: Bank
    protocol: Protocol
    population: Normal | None  # None: the bank's own
    n: int
    seed: int

    @cached_property
    def key(self) -> str:
        return digest_of([self.digest, self.seed])

    def run(self) -> dict[str, float | None]:
        """Simulate, and return the measures."""
        result = simulate(self.bank, self.protocol, n=self.n, seed=self.seed, population=self.population, threads=1)
        summary = result.summary
        measures = {name: summary[name] for name in (*MEASURES, *MEASURES_AT_CUT) if name in summary}
        measures["unscored_share"] = summary["n_unscored"] / summary["n"]
        if "cut" in summary:
            measures["undecided_share"] = summary["undecided"] / summary["n"]
        return measures


@dataclass(frozen=True)
class Study:
    """A study that has been checked, with every cell to run."""

    title: str
    seed: int
    cells: list[Cell]
    warnings: list[str]


def _as_table(entries: Any, kind: str, path: Path) -> Any:
    """Expand the short forms of a table of banks or protocols: a list of files, and a file in place of an entry."""
    if isinstance(entries, list) and all(isinstance(entry, str) for entry in entries):
        if len({Path(entry).stem for entry in entries}) < len(entries):
            raise InputError(f"{path}: two {kind}s have the same name. Name each in a [{kind}s] table.")
        entries = {Path(entry).stem: entry for entry in entries}
    if isinstance(entries, dict):
        return {name: {kind: entry} if isinstance(entry, str) else entry for name, entry in entries.items()}
    return entries


def _read_file(path: Path) -> _StudyFile:
    data = read_toml(path)
    for kind in ("bank", "protocol"):
        if f"{kind}s" in data:
            data[f"{kind}s"] = _as_table(data[f"{kind}s"], kind, path)
    file = _StudyFile.checked(data, str(path))
    if len(file.banks) * len(file.protocols) * len(file.populations) * file.replications > MAX_CELLS:
        raise InputError(f"{path} has more than {MAX_CELLS:,} cells. Use fewer replications, with a larger n.")
    return file


def _load_bank(entry: _BankEntry, folder: Path) -> Bank:
    bank = load_bank(locate("bank", entry.bank, folder), **entry.for_loading_from(folder))
    bank.require_one_domain()
    return bank


def _located(warning: str, place: str) -> Finding:
    """Return a warning on a bank and a protocol, with their names before it."""
    code = warning.code if isinstance(warning, Finding) else "protocol_review"
    return Finding(code, f"{place}: " + warning, place)


def load_study(path: str | Path) -> Study:
    """Read a study's file. Every condition is checked here, so that none fails hours into the run."""
    path = Path(path)
    file = _read_file(path)
    banks = {name: _load_bank(entry, path.parent) for name, entry in file.banks.items()}
    # The seed depends on the replication alone, so every protocol meets the same people.
    seeds = [int(digest_of([file.seed, replication])[:_SEED_DIGITS], 16) for replication in range(file.replications)]
    cells: list[Cell] = []
    warnings: list[str] = []
    for (bank_name, bank), (protocol_name, entry) in product(banks.items(), file.protocols.items()):
        try:
            protocol = load_protocol(locate("protocol", entry.protocol, path.parent)).override(**entry.given)
            reviewed = review(Plan(bank, protocol), Use.PATIENTS)
        except InputError as error:
            raise InputError(f"{path}, protocol {protocol_name} on bank {bank_name}: " + error.message) from None
        for warning in (*reviewed.faults, *reviewed.warnings):
            warnings.append(_located(warning, f"{protocol_name} on {bank_name}"))
        for population_name, population in file.populations.items():
            names = Condition(bank_name, protocol_name, population_name)
            distributions = [population or distribution_of(bank), protocol.prior_for(bank)]
            digest = digest_of(
                [__version__, bank.digest, protocol.digest, *(one.model_dump() for one in distributions), file.n]
            )
            for replication, seed in enumerate(seeds, 1):
                cells.append(Cell(names, replication, digest, bank, protocol, population, file.n, seed))
    return Study(file.title, file.seed, cells, warnings)
