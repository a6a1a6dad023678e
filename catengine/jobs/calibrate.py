"""Calibrate a bank from a file of answers."""

from collections.abc import Mapping
from pathlib import Path

from catengine.calibration import pipeline
from catengine.calibration.choices import FittedModel, LatentShape
from catengine.files.banks import load_bank
from catengine.files.protocols import DEFAULT_PROTOCOL, load_protocol
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, describe
from catengine.spec.options import BankOptions
from catengine.spec.schema import names_of

# The job is sure to write these, so their folder can be checked before the work.
CERTAIN_FILES = ["bank.csv", "bank.toml", "items.csv", "answers.csv", "sum-score-table.csv", "summary.json"]


def calibrate(
    responses: Path,
    listener: Listener = QUIET,
    *,
    reading: ReadingOptions,
    model: FittedModel | None = None,
    latent: LatentShape | None = None,
    latent_by: str | None = None,
    weights: str | None = None,
    dif: str = "",
    split: str | None = None,
    domains: Mapping[str, str] | None = None,
    bifactor: bool = False,
    drop: str = "",
    anchors: str | None = None,
    anchor_loading: BankOptions | None = None,
    fix_anchors: bool = False,
    critical: str = "",
    protocol: str = DEFAULT_PROTOCOL,
    last_code: int | None = None,
    force: bool = False,
) -> JobResult:
    """Run `catengine.calibrate`, whose arguments these are, with the anchors and the protocol given by name."""
    anchor_bank = load_bank(anchors, **(anchor_loading or BankOptions()).for_loading) if anchors else None
    result = pipeline.calibrate(
        reading.table(responses, [*reading.items, *names_of(dif), "id", *(anchor_bank.ids if anchor_bank else ())]),
        protocol=load_protocol(protocol),
        reading=reading.resolved,
        domains=domains,
        bifactor=bifactor,
        drop=drop,
        model=model,
        latent=latent,
        latent_by=latent_by,
        weights=weights,
        dif=dif,
        split=split,
        anchors=anchor_bank,
        fix_anchors=fix_anchors,
        critical=critical,
        last_code=last_code,
        force=force,
        progress=listener.progress,
    )
    fit, about = result.fit, result.fit.analysed.about
    notes = [describe(anchor_bank)] if anchor_bank else []
    notes += fit.answers.notes
    notes.append(f"{about.source} Log-likelihood {fit.log_likelihood:.2f}, AIC {fit.aic:.1f}, BIC {fit.bic:.1f}.")
    listener.announce([*notes, about.population], [])
    return JobResult.of(result, [result.as_text()])
