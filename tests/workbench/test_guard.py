"""Who gets an answer from the workbench."""

import pytest

from catengine.workbench.guard import MAX_UPLOAD

ROOT = "http://127.0.0.1:8123"


def test_every_route_needs_the_token_this_host_and_this_site(researcher):
    client = researcher.client
    paths = client.app.openapi()["paths"]
    routes = [
        (method, path.format(folder="example-1", name="generated.csv")) for path in paths for method in paths[path]
    ]
    researcher.send("data", action="example")
    before = researcher.bench.choices
    strangers = [
        {"Host": "rebound.example:8123"},
        {"Host": "127.0.0.1:9"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
    ]
    assert len(routes) > 15
    for method, path in routes:
        form = {"action": "example"} if method == "post" else None
        for wrong in ("", "/secre", "/secrets", "/sécret"):
            assert client.request(method, ROOT + path.replace("/secret", wrong), data=form).status_code == 403
        for headers in strangers:
            assert client.request(method, ROOT + path, data=form, headers=headers).status_code == 403
    assert researcher.bench.choices == before
    assert [client.get(f"{ROOT}/?token={token}").status_code for token in ("secret", "other")] == [200, 403]


@pytest.mark.parametrize(
    "path",
    [
        "%2e%2e/outside.txt",
        "example-1/..%2f..%2foutside.txt",
        "example-1/%2e%2e%5c%2e%2e%5coutside.txt",
        "example-1/link.txt",
        "%2e%2e.zip",
        "%2e/workbench.json",
        "example-1/%00",
    ],
)
def test_no_path_leads_out_of_a_commands_folder(researcher, tmp_path, path):
    researcher.send("data", action="example")
    (tmp_path / "outside.txt").write_text("private")
    (tmp_path / "work/example-1/link.txt").symlink_to(tmp_path / "outside.txt")
    assert researcher.client.get("files/example-1/generated.csv").status_code == 200
    assert researcher.client.get(f"files/{path}").status_code == 404
    assert b"link.txt" not in researcher.client.get("files/example-1.zip").content


def test_an_upload_stays_in_the_folder_and_replaces_nothing(researcher, tmp_path):
    for n, name in enumerate(("../../a b.csv", "C:\\a b.csv", "--", "..", "x" * 300 + ".csv")):
        researcher.upload(f"id,q1\n1,{n}\n", name)
    names = sorted(path.name for path in tmp_path.rglob("*") if path.is_file())
    assert names == ["a-b-2.csv", "a-b.csv", "file", "file-2", "workbench.json", "x" * 56 + ".csv"]
    assert len(list((tmp_path / "work/data").iterdir())) == 5


def test_no_field_names_a_file(researcher, tmp_path):
    researcher.send("data", action="example")
    assert "none of the shipped" in researcher.send("bank", shipped="../outside.csv")
    assert "none of this page's buttons" in researcher.send("bank", answer='{"data": "../outside.csv"}')


def test_a_large_upload_is_refused_before_it_is_read(researcher):
    def never_read():
        raise AssertionError
        yield

    reply = researcher.client.post("data", content=never_read(), headers={"Content-Length": str(2 * MAX_UPLOAD)})
    assert reply.status_code == 413 and "200 MB" in reply.text
    assert researcher.client.post("data", content=never_read()).status_code == 411
