"""Follow both tutorials as they are printed, in an empty folder, with the programs in CATENGINE_TEST_BIN."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from browsing import answer, answer_all, expect, option
from nursing import PASSWORD
from programs import ENVIRONMENT, picture
from servers import eventually

DOCS = Path(__file__).parents[1] / "docs"


def commands(name):
    return re.findall(r"^```sh\n(.*?)^```", (DOCS / name).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_researchers_tutorial(tmp_path, browser):
    script = "".join(commands("tutorial-research.md"))
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    bank, design, check = (
        json.loads((tmp_path / "tutorial" / name / "summary.json").read_text("utf-8"))
        for name in ("bank", "screener", "check")
    )
    assert bank["usable"] and design["met"] and check["sensitivity_ci"][1] >= 0.95 and check["mean_items"] < 5
    assert "cat_flag" in (tmp_path / "tutorial/redcap/redcap.csv").read_text("utf-8")
    assert f"another class to {check['missed'] + check['false_alarms']} rows" in " ".join(done.stdout.split())
    with browser.new_context(viewport={"width": 900, "height": 700}) as context:
        page = context.new_page()
        for folder, name, heading in (
            ("bank", "calibration", "The items that matter"),
            ("screener", "design", "Who is missed"),
        ):
            page.goto((tmp_path / "tutorial" / folder / "report.html").as_uri())
            expect(page.get_by_role("heading", name=heading)).to_be_visible()
            picture(page, f"report-{name}", 620)


def test_the_clinics_tutorial(tmp_path, browser):
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            ports = {"8025": str(one.getsockname()[1]), "8000": str(other.getsockname()[1])}
        mail, service = logs = tmp_path / "mail.log", tmp_path / "service.log"
        for script, log in zip(commands("tutorial-clinic.md"), logs, strict=True):
            own, out = re.sub("8025|8000", lambda found: ports[found[0]], script), stack.enter_context(log.open("w"))
            process = subprocess.Popen(
                ["bash", "-ec", own], cwd=tmp_path, env=ENVIRONMENT, stdout=out, stderr=out, start_new_session=True
            )
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        nurse, patient = (
            stack.enter_context(browser.new_context(viewport={"width": width, "height": 700})).new_page()
            for width in (1000, 600)
        )
        nurse.goto(eventually(lambda: re.search(r"First account\W+(\S+)", service.read_text()), 120)[1])
        nurse.get_by_label("Your name").fill("Practice nurse")
        nurse.get_by_label("New password").fill(PASSWORD)
        nurse.get_by_label("The same password again").fill(PASSWORD)
        nurse.get_by_role("button", name="Make the account").click()
        nurse.get_by_role("link", name="Invite", exact=True).click()
        nurse.get_by_role("textbox", name="Patients").first.fill("practice-1")
        nurse.get_by_role("button", name="Check the list").click()
        nurse.get_by_role("button", name="Make the links").click()
        patient.goto(nurse.locator("td.link").inner_text())
        picture(nurse, "clinic-invite", 520)
        answer(patient, 1)
        option(patient, 1).click()
        expect(patient.get_by_text("call your local emergency number").first).to_be_visible()
        picture(patient, "clinic-question", 700)
        link = eventually(lambda: re.search(r"http\S+/staff/alerts/\w+", mail.read_text().replace("=\n", "")))[0]
        assert "practice-1" not in mail.read_text()
        answer_all(patient, 1)
        nurse.goto(link)
        nurse.get_by_label("What was done").fill("Called the patient.")
        picture(nurse, "clinic-patient", 800)
        nurse.get_by_role("button", name="Acknowledge").click()
        nurse.get_by_role("link", name="Worklist").click()
        expect(nurse.get_by_role("heading", name="Open flags: 0")).to_be_visible()
