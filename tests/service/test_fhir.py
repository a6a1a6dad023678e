import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import AUTH, KEY, phq
from support import take

import catengine as ce

NEXT = "/fhir/Questionnaire/$next-question"
models = pytest.importorskip("fhir.resources.R4B")


def valid(resource):
    models.get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert "[]" not in json.dumps(resource)
    return resource


def opening(name="phq9"):
    form = {"resourceType": "Questionnaire", "id": "q", "status": "active"}
    contained = [form | {"derivedFrom": [f"http://testserver/fhir/Questionnaire/{name}"]}]
    return {
        "resourceType": "QuestionnaireResponse",
        "status": "in-progress",
        "questionnaire": "#q",
        "contained": contained,
    }


def ask(client, body, path=NEXT):
    reply = client.post(path, json=body, headers=AUTH | {"Content-Type": "application/fhir+json; charset=utf-8"})
    assert reply.status_code == 200 and reply.headers["content-type"] == "application/fhir+json", reply.text
    return valid(reply.json())


def answered(response, answers):
    question = response["contained"][0]["item"][-1]
    code = answers.get(question["linkId"])
    own = [] if code is None else [{"linkId": question["linkId"], "answer": [question["answerOption"][code]]}]
    return response | {"item": [*response.get("item", []), *own]}


def completed(client, answers, response):
    while (response := ask(client, response))["status"] != "completed":
        response = answered(response, answers)
    return response


def values(response):
    return {item["linkId"]: [value for one in item["answer"] for value in one.values()] for item in response["item"]}


def test_fhir_gives_the_simulators_items_and_classes_and_stores_nothing(service, bss_cases):
    with service(tests={"bss": {"bank": "bss-nl", "protocol": "bss-short"}}) as client:
        for row, (items, side) in zip(*bss_cases, strict=True):
            found = values(completed(client, row, opening("bss")))
            assert ([name for name in found if name in row], found["catengine-classification"]) == (items, [side])
        assert client.get("/sessions", headers=AUTH).json() == []


def test_a_real_client_finishes_a_test(serve, examples):
    server = serve("phq9", "--preview")
    command = ["node", Path(__file__).with_name("fhir_client.mjs"), examples, f"{server.url}/fhir", KEY, "2"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    expected, found = (
        take(ce.load_bank("phq9"), ce.load_protocol(), phq(2)).result,
        values(valid(json.loads(run.stdout))),
    )
    assert (found["catengine-theta"], found["catengine-se"], found["catengine-flags"]) == (
        [expected.theta],
        [expected.se],
        ["phq9"],
    )


def test_the_reply_follows_the_adaptive_profiles(service):
    response = completed(service(), phq(3), opening() | {"subject": {"reference": "Patient/1"}})
    form = response["contained"][0]
    assert response["questionnaire"] == "#" + form["id"] and response["subject"] and response["authored"]
    assert len(form["derivedFrom"]) == 1 and not {"url", "version"} & form.keys()
    listed = {item["linkId"]: item for item in form["item"]}
    assert all(item["text"] for item in listed.values()) and values(response).keys() <= listed.keys()
    assert listed["catengine-theta"]["readOnly"] and listed["catengine-help"]["type"] == "display"


def test_the_ways_of_real_clients(service):
    client = service()
    first = ask(client, opening())
    following = ask(client, answered(first, phq(0)))["contained"][0]["item"]
    stub = {"resourceType": "Questionnaire", "id": "phq9", "status": "active"}
    answer = [{"linkId": "phq9", "answer": [{"valueCoding": {"code": "0"}}]}]
    bare = {"resourceType": "QuestionnaireResponse", "status": "completed", "item": answer}
    for body in (
        {
            "resourceType": "Parameters",
            "parameter": [{"name": "questionnaire-response", "resource": answered(first, phq(0))}],
        },
        bare,
        bare | {"contained": [client.get("/fhir/Questionnaire/phq9").json()]},
        bare | {"contained": [stub], "extension": [{"url": "http://example.org/empty"}]},
        bare | {"item": [{"linkId": "parent", "item": answer}]},
    ):
        for path in (NEXT, "/fhir", "/fhir/Questionnaire/phq9/$next-question"):
            assert ask(client, body, path)["contained"][0]["item"] == following


def test_an_endorsement_brings_help_at_once_and_outlasts_a_change(service):
    client = service()
    response = ask(client, answered(ask(client, opening()), phq(1)))
    assert response["contained"][0]["item"][-2]["linkId"] == "catengine-help"
    response["item"][0]["answer"] = [{"valueCoding": {"code": "0"}}]
    assert values(completed(client, phq(0), answered(response, phq(0))))["catengine-flags"] == ["phq9"]


def test_a_test_under_way_outlasts_a_new_protocol(service):
    old = service()
    response = answered(ask(old, opening()), phq(3))
    new = service(tests={"phq9": {"bank": "phq9", "protocol": "precision"}})
    assert values(completed(new, phq(3), response)) == values(completed(old, phq(3), response))
    assert "catengine-classification" not in values(completed(new, phq(3), opening()))


def test_discovery_and_opening_to_all(service):
    client = service(open_fhir=True, public_url="https://example.org/cat/")
    assert client.post(NEXT, json=opening()).status_code == 200
    statement, form = (valid(client.get(f"/fhir/{path}").json()) for path in ("metadata", "Questionnaire/phq9"))
    assert statement["rest"][0]["resource"][0]["operation"][0]["name"] == "next-question"
    assert form["url"] == "https://example.org/cat/fhir/Questionnaire/phq9" and "item" not in form
    for query, total in (
        ({"url": form["url"], "version": form["version"], "status": "draft,active", "title": "patient"}, 1),
        ({"experimental": "false"}, 0),
        ({"url": "https://example.org"}, 0),
    ):
        assert valid(client.get("/fhir/Questionnaire", params=query).json())["total"] == total


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ("{", 400, "structure"),
        pytest.param("[" * 50_000, 400, "structure", id="nested"),
        (opening() | {"item": "phq9"}, 400, "structure"),
        (opening("other"), 404, "not-found"),
        (opening("phq9|1.0"), 404, "not-found"),
        (opening() | {"item": [{"linkId": "phq9", "answer": [{"valueCoding": {"code": "4"}}]}]}, 422, "code-invalid"),
        (opening() | {"item": [{"linkId": "phq09", "answer": [{"valueInteger": 1}]}]}, 422, "invalid"),
        (
            opening() | {"item": [{"linkId": "phq9", "answer": [{"valueInteger": 1}, {"valueInteger": 0}]}]},
            422,
            "invalid",
        ),
    ],
)
def test_errors_are_operation_outcomes(service, body, status, code):
    reply = service().post(NEXT, content=body if isinstance(body, str) else json.dumps(body), headers=AUTH)
    assert (reply.status_code, valid(reply.json())["issue"][0]["code"]) == (status, code)


def test_any_damaged_request_gets_a_reply_or_a_refusal(service):
    client = service()
    sound = json.dumps(ask(client, answered(ask(client, opening()), phq(1))))
    junk = st.sampled_from([None, 1, 1e308, "", "#", "|", "a\0", [], {}, [[]], [{}], [None], True])

    @given(st.data())
    def check(data):
        node = body = json.loads(sound)
        while True:
            key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            if not isinstance(node[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
                break
            node = node[key]
        node[key] = data.draw(junk)
        assert client.post(NEXT, json=body, headers=AUTH).status_code in (200, 400, 404, 422)

    check()
