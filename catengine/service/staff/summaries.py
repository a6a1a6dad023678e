"""Results and flags in the words that the staff pages show."""

from typing import Any

from catengine.embed.instrument import Instrument
from catengine.service.alerts.events import FINISHED, FLAG, SKIP, TEST, WORSENED
from catengine.service.records import Record
from catengine.service.staff.listings import Visit
from catengine.service.store import Store

ALERT_KINDS = {
    FLAG: "Flag",
    SKIP: "Skipped critical question",
    WORSENED: "Got worse",
    FINISHED: "Finished test",
    TEST: "Test alert",
}


_UNFINISHED = {False: "unfinished", True: "no longer asked"}  # by whether a changed answer closed the test


def answer_text(instrument: Instrument, item: str, response: int | None) -> str:
    labels = {option["code"]: option["label"] for option in instrument.questions[item]["options"]}
    return str(labels.get(response, "Skipped"))


def _total(result: dict[str, Any]) -> str:
    """Return the sum if it is known, or else the expected sum with its interval, or else θ."""
    if result.get("sum") is not None:
        return str(result["sum"])
    if result.get("expected_sum") is not None:
        return f"about {result['expected_sum']:.0f} ({result['sum_low']}\u00a0to\u00a0{result['sum_high']})"
    return "" if result["theta"] is None else f"θ {result['theta']:.2f}"


def _band(result: dict[str, Any]) -> str:
    """Return the severity band, with its probability unless it is certain."""
    if not result.get("band"):
        return ""
    probability = result["band_probability"]
    if probability == 1:
        return str(result["band"])
    return f"{result['band']} ({min(probability, 0.99):.0%})"  # never rounded up to 100%


def _scale_summary(instrument: Instrument, name: str, result: dict[str, Any], ended: bool) -> dict[str, Any]:
    """Word one scale's result. An unfinished test shows no figures, since its first answers can mislead."""
    title = instrument.domain_title(name)
    if not ended:
        return {"title": title, "total": "", "score": "", "band": "", "class": "unfinished"}
    plan = instrument.scales[name]
    if side := result["classification"]:
        verdict = f"{side} the cut-off" if result["decided"] else f"{side} the cut-off, uncertain"
    elif plan.cut is not None or not result["n_items"]:
        verdict = "too few answers"
    else:
        verdict = ""
    scale = plan.reporting_scale
    score = f"{scale.name} {result['score']:.1f}" if scale and result["score"] is not None else ""
    total = _total(result)
    if total and plan.bank.about.added:  # so that nobody holds it against the published cut-offs
        total += ", with added items"
    return {"title": title, "total": total, "score": score, "band": _band(result), "class": verdict}


def _line_per_scale(scales: dict[str, dict[str, Any]], key: str) -> str:
    """Join one field of every scale that has it, each after its domain's name."""
    texts = {name: summary[key] for name, summary in scales.items() if summary[key]}
    return "\n".join(f"{name}: {text}" if name else text for name, text in texts.items())


def _flag_text(result: dict[str, Any]) -> str:
    if result["flags"]:
        return "Flagged"
    return "Critical question skipped" if result["unanswered_critical"] else ""


def result_summary(store: Store, visit: Visit) -> dict[str, Any]:
    """Word a session's result. `scales` has each domain's figures, and the fields of the same names give them all."""
    record, result = visit.record, visit.record.result
    instrument = store.instrument(record.instrument)
    by_scale = result.get("domains") or {"": result}
    scales = {name: _scale_summary(instrument, name, by_scale[name], bool(record.ended)) for name in instrument.scales}
    return {
        "path": visit.path,
        "patient": record.participant or f"No id (session {visit.number})",
        "vouched": record.vouched,
        "participant": record.participant,
        "team": visit.team,
        "test": f"{record.test} (preview)" if instrument.wording.preview else record.test,
        "visit": visit.name or "",
        "time": record.ended or record.updated,
        "total": _line_per_scale(scales, "total"),
        "score": _line_per_scale(scales, "score"),
        "band": _line_per_scale(scales, "band"),
        "class": _line_per_scale(scales, "class") if record.ended else _UNFINISHED[record.dropped],
        "scales": scales,
        "above": result["classification"] == "above",
        "flag": _flag_text(result),
        "worse": any(sign["stands"] for sign in record.worsened),
        "battery": record.battery,
        "dropped": record.dropped,
    }


def _answers_to(store: Store, item: str, record: Record) -> tuple[str, str]:
    """Return a question and what was answered to it, with every change."""
    instrument = store.instrument(record.instrument)
    answers = []
    for response, was_late in record.chosen(item):
        answer = "skipped" if response is None else f"“{answer_text(instrument, item, response)}”"
        answers.append(f"{answer} (too late to count in the score)" if was_late else answer)
    story = ", then ".join(answers)
    return instrument.questions[item]["text"], story[:1].upper() + story[1:]


def _sign_text(sign: dict[str, Any]) -> str:
    if sign["reason"] == "band":
        text = f"reached the band {sign['after']}" + (f", from {sign['before']}" if sign["before"] else "")
    else:
        text = f"rose from {sign['before']} at the {sign['reason']} visit to {sign['after']}"
    return text if sign["stands"] else f"{text}, until an answer was changed"


def _worse_scales(store: Store, record: Record) -> list[tuple[str, str]]:
    """Return each scale of a session's sitting that got worse, and how."""
    sitting = store.sitting(record.id)
    lines = []
    for taken in sitting.records.values() if sitting else [record]:
        instrument = store.instrument(taken.instrument)
        for scale in dict.fromkeys(sign["scale"] for sign in taken.worsened):
            story = "; ".join(_sign_text(sign) for sign in taken.worsened if sign["scale"] == scale)
            lines.append((instrument.scale_title(scale), story[:1].upper() + story[1:]))
    return lines


def flag_summary(store: Store, alert: Any, visit: Visit) -> dict[str, Any]:
    """Say what an alert is about. Each of its `lines` has a question or a scale, and what happened to it."""
    record = visit.record
    summary = result_summary(store, visit) | {"alert": alert, "kind": ALERT_KINDS[alert.type]}
    if alert.type == WORSENED:
        return summary | {"lines": _worse_scales(store, record), "test": record.battery or summary["test"]}
    return summary | {"lines": [_answers_to(store, alert.item, record)]}
