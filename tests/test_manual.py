"""Run the manual's examples as they are printed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from servers import Server, finish

import catengine as ce

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(
        r"^```(sh|python|toml|csv)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and "tutorial" not in page.name], ids=lambda page: page.name
)
def test_the_examples_run(page, cli, write, tmp_path, request):
    if any("data/" in text for _, text in blocks(page)):
        (tmp_path / "data").symlink_to(request.getfixturevalue("shared") / "data")
    for language, text in blocks(page):
        if language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif language != "sh":
            name, _, content = text.partition("\n")
            write(name.removeprefix("# "), content)
        for program, *arguments in map(shlex.split, text.splitlines() if language == "sh" else ()):
            if program == "python":
                subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
            elif arguments[0] == "serve":
                server = Server(tmp_path, *arguments[1:])
                request.addfinalizer(server.kill)
                test = server.client().get("/fhir/Questionnaire").json()["entry"][0]["resource"]["id"]
                assert "--invited-only" in arguments or finish(server.client(), {}, test=test)["finished"]
            else:
                assert program == "catengine" and cli(*arguments).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            ]


def test_the_manual_lists_every_public_name():
    api = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in ce.__all__ if name[0] != "_" and f"::: catengine.{name}\n" not in api] == []


def test_the_manual_stays_short():
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) < 24_000
