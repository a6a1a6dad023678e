import html
import re

import pytest

pytest.importorskip("fastapi", reason="the 'workbench' extra is not installed")

from fastapi.testclient import TestClient
from nursing import text_of

from catengine.cli import run_for
from catengine.workbench.app import create_app
from catengine.workbench.bench import Bench


class Researcher:
    """Fills in the workbench's forms without a browser."""

    def __init__(self, folder):
        self.bench = Bench(folder, run_for)
        self.client = TestClient(create_app(self.bench, "secret", 8123), "http://127.0.0.1:8123/secret/")

    def read(self, step):
        return text_of(self.client.get(step).raise_for_status())

    def fields(self, step):
        """Return what a browser would send with a step's form."""
        form = self.client.get(step).text.partition('id="step"')[2]
        fields = {}
        for tag in re.findall(r"<input [^>]*>", form):
            name, value = (re.search(rf'\b{key}="([^"]*)"', tag) for key in ("name", "value"))
            if 'type="checkbox"' not in tag or " checked" in tag:
                fields.setdefault(name[1], []).append(html.unescape(value[1]) if value else "on")
        for name, options in re.findall(r'<select name="([^"]+)"[^>]*>(.*?)</select>', form, re.DOTALL):
            chosen = re.search(r"<option([^>]*selected)>([^<]*)", options) or re.search(r"<option([^>]*)>()", options)
            fields[name] = (re.search(r'value="([^"]*)"', chosen[1]) or [None, chosen[2]])[1]
        for name, content in re.findall(r'<textarea name="([^"]+)"[^>]*>\n(.*?)</textarea>', form, re.DOTALL):
            fields[name] = html.unescape(content)
        return fields

    def send(self, step, files=None, waits=True, **changes):
        """Return the text of the page that follows, once any command has ended."""
        reply = self.client.post(step, data=self.fields(step) | changes, files=files).raise_for_status()
        if waits and (job := self.bench.job):
            job.ended.wait()
        return self.read(str(reply.url))

    def press(self, step, label):
        buttons = re.findall(r'name="answer" value="([^"]*)"[^>]*>([^<]*)<', self.client.get(step).text)
        return self.send(step, answer=html.unescape(next(value for value, text in buttons if text == label)))

    def upload(self, content, name="answers.csv"):
        return self.send("data", {"file": (name, content)}, action="upload")


@pytest.fixture
def open_workbench(tmp_path):
    opened = []

    def open_one():
        opened.append(Researcher(tmp_path / "work"))
        return opened[-1]

    yield open_one
    for researcher in opened:
        researcher.bench.close()


@pytest.fixture
def researcher(open_workbench):
    return open_workbench()
