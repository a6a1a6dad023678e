"""A moved slider, from its request on loopback to the rendered reply, beside a bare `simulate` on the same people.

python benchmarks/workbench.py
"""

import re
import subprocess
import sys
import tempfile

import httpx
from measure import row, seconds

import catengine as ce

SLIDERS = [{"max_items": 3, "se": 0.5, "cut_sum": 5}, {"max_items": 7, "se": 0.3, "cut_sum": 10}]


def send(client, step, **fields):
    basis = re.search(r'name="basis" value="(\w+)"', client.get(step).text)[1]
    client.post(step, data={"basis": basis, **fields}).raise_for_status()
    while client.get("progress").status_code != 204:
        pass


def compare(client, what, bank, people=None):
    for sliders in SLIDERS:
        rules = ce.load_protocol().override(min_items=1, **sliders)
        assert "Cases missed" in client.get("figures", params=sliders).text
        moved = seconds(lambda sliders=sliders: client.get("figures", params=sliders), 40)
        bare = seconds(lambda rules=rules: ce.simulate(bank, rules, people), 40)
        row(
            f"{what}, at most {sliders['max_items']} items",
            f"{1000 * moved:.1f} ms",
            f"{1000 * bare:.1f} ms",
            moved / bare,
        )


def main(client, folder):
    for name in ("gad7", "phq9", "bss-nl"):
        send(client, "bank", shipped=name)
        compare(client, f"{name}, 10,000 generated people", ce.load_bank(name))
    bank = ce.load_bank("bss-nl")
    people = ce.generate(bank, 10_000)
    client.post("data", data={"action": "upload"}, files={"file": ("people.csv", people.to_csv(index=False))})
    send(client, "data", action="check", has_ticks="", items=bank.ids)
    send(client, "bank", action="calibrate")
    compare(client, "a file of 10,000 people", ce.load_bank(f"{folder}/calibration-1/bank.csv"), people)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "catengine", "workbench", folder, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = re.search(r"http\S+", server.stdout.readline())[0].replace("?token=", "")
                main(httpx.Client(base_url=address, trust_env=False, follow_redirects=True, timeout=300), folder)
            finally:
                server.terminate()
