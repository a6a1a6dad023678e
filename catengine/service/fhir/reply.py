"""Write the reply to $next-question, strictly. It is worked out from the request alone, and nothing is stored."""

import secrets
from typing import Any

from catengine.cat.session import Result, Session
from catengine.embed.instrument import Instrument
from catengine.errors import InputError
from catengine.schema import digest_of
from catengine.service.fhir.request import FLAG, GROUP, OWN, FhirError, Incoming, objects
from catengine.service.fhir.resources import CORE, SDC, Resource, adaptive
from catengine.service.records import timestamp

_CLIENTS_OWN: dict[str, type] = {"id": str, "authored": str, "basedOn": list, "partOf": list}
_CLIENTS_OWN |= dict.fromkeys(("identifier", "subject", "encounter", "author", "source"), dict)


def _codings(base: str, instrument: Instrument, item: str) -> dict[int, Resource]:
    system = f"{base}/CodeSystem/{instrument.name}-{instrument.plan.position[item] + 1}"
    return {
        option["code"]: {"valueCoding": {"system": system, "code": str(option["code"]), "display": option["label"]}}
        for option in instrument.questions[item]["options"]
    }


def _help(instrument: Instrument) -> Resource:
    resources = instrument.wording.help
    lines = [resources.text, *(f"{link.label}: {link.url}" for link in resources.links)]
    return {"linkId": OWN + "help", "type": "display", "text": "\n".join(lines)}


def _scores(result: Result, flags: list[str]) -> list[tuple[str, str, str, list[Any]]]:
    """Each score's name, text, type and values."""
    scores: list[tuple[str, str, str, list[Any]]] = [
        ("theta", "θ", "decimal", [result.theta]),
        ("se", "Standard error of θ", "decimal", [result.se]),
        ("score", "Score on the reporting scale", "decimal", [result.score]),
        ("classification", "Side of the cut-off", "string", [result.classification]),
        ("decided", "Decided by a rule, rather than forced", "boolean", [result.decided]),
        ("flags", "Critical items endorsed", "string", flags),
        ("unanswered-critical", "Critical items skipped", "string", list(result.unanswered_critical)),
    ]
    return [score for score in scores if score[3] not in ([], [None])]


def next_question(
    incoming: Incoming, instrument: Instrument, published: Resource, base: str, group: str | None
) -> Resource:
    reply = {key: incoming.response[key] for key in _CLIENTS_OWN if incoming.response.get(key)}
    for key, value in reply.items():
        if not isinstance(value, _CLIENTS_OWN[key]):
            raise FhirError(400, "structure", f"'{key}' has the wrong JSON type.")
    if instrument.protocol.is_random:  # the id is the seed, so that the same request gives the same item
        reply.setdefault("id", secrets.token_hex(16))
    log, seed = incoming.log(set(instrument.questions)), int(digest_of(reply.get("id")), 16)
    group = group or next(iter(incoming.carried(GROUP)), None)
    group = group and instrument.bank.group_named(group)
    try:
        session = Session.from_log(instrument.bank, instrument.protocol, log, seed=seed, group=group)
    except InputError as error:
        raise FhirError(422, "code-invalid", str(error)) from None
    pending = session.next_item()
    flags = [name for name in dict.fromkeys([*incoming.carried(FLAG), *session.flags]) if name in instrument.questions]

    asked: list[Resource] = []
    answered: list[Resource] = []
    for name, code in [*log, *([(pending.id, None)] if pending else [])]:
        codings, common = _codings(base, instrument, name), {"linkId": name, "text": instrument.questions[name]["text"]}
        asked.append(common | {"type": "choice", "required": False, "answerOption": list(codings.values())})
        if code is not None:
            answered.append(common | {"answer": [codings[code]]})
    if flags or not pending:
        asked.insert(len(log), _help(instrument))
    if instructions := instrument.wording.instructions.strip():
        asked.insert(0, {"linkId": OWN + "instructions", "type": "display", "text": instructions})
    for name, text, kind, values in [] if pending else _scores(session.result, flags):
        common, hidden = (
            {"linkId": OWN + name, "text": text},
            {"url": CORE + "questionnaire-hidden", "valueBoolean": True},
        )
        asked.append(common | {"extension": [hidden], "type": kind, "readOnly": True, "repeats": len(values) > 1})
        answered.append(common | {"answer": [{f"value{kind.title()}": value} for value in values]})

    form = {
        "resourceType": "Questionnaire",
        "id": str(incoming.form.get("id") or "q"),
        "meta": {"profile": [SDC + "sdc-questionnaire-adapt"]},
        "language": instrument.wording.language,
        "extension": [adaptive(base)],
        "derivedFrom": [f"{published['url']}|{published['version']}"],
        **{key: published[key] for key in ("title", "status", "experimental")},
        "item": asked,
    }
    others = [one for one in objects(incoming.response, "contained") if one is not incoming.form]
    extensions = [
        one
        for one in objects(incoming.response, "extension")
        if len(one) > 1 and not str(one.get("url")).endswith((FLAG, GROUP))
    ]
    extensions += [{"url": base + FLAG, "valueString": name} for name in flags]
    extensions += [{"url": base + GROUP, "valueString": group}] if group else []
    reply = {"resourceType": "QuestionnaireResponse", "authored": timestamp(), **reply} | {
        "meta": {"profile": [SDC + "sdc-questionnaireresponse-adapt"]},
        "contained": [form, *others],
        "extension": extensions,
        "questionnaire": f"#{form['id']}",
        "status": "in-progress" if pending else "completed",
        "item": answered,
    }
    return {key: value for key, value in reply.items() if value}  # FHIR has no empty arrays
