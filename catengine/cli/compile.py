"""`catengine compile`."""

from itertools import product
from typing import Any


def compile_kernels() -> None:
    """Compile every kernel now, for example while a container is built.

    Later runs read the cache, even where they cannot write to it.
    """
    from catengine.calibration.pipeline import calibrate
    from catengine.cat.score import SHORT_FORM
    from catengine.cat.session import Session
    from catengine.compute.cache import cache_folder, require_writable
    from catengine.designer.screener import design
    from catengine.scoring.scores import score
    from catengine.simulation.examples import generate
    from catengine.simulation.simulator import simulate
    from catengine.spec.about import About, Band, Domain
    from catengine.spec.bank import Bank
    from catengine.spec.item import Item
    from catengine.spec.protocol import Protocol

    require_writable()
    bank = Bank(
        items=tuple(Item(id=f"q{j}", a=2, b=(j / 4 - 1, 1), first_code=0) for j in range(4)),
        about=About(bands=(Band(name="low"), Band(name="high", from_sum=4))),
    )
    responses = generate(bank, 200, missing=0.05)[bank.ids]
    for estimator, select in product(("eap", "wle"), ("random", "band")):  # the step's four forms for one scale
        protocol = Protocol().override(estimator=estimator, select=select, cut_sum=4)
        simulate(bank, protocol, responses)
        Session(bank, protocol).next_item()
    blueprint = [{"items": ["q0", "q1"], "max": 1}]
    for select in ("mfi", "band"):  # and its two under a blueprint
        simulate(bank, Protocol(select=select, blueprint=blueprint), n=10)
    score(bank, responses)
    score(bank, responses.dropna().astype(int))  # columns of integers are read apart from those with gaps
    steps = tuple(k / 4 - 1 for k in range(9))  # partial credit items, with a sum too wide to be predicted exactly
    wide = Bank(
        items=tuple(Item(id=f"q{j}", model="gpcm", a=0.5, b=steps, first_code=0) for j in range(SHORT_FORM + 1))
    )
    for long_bank in (wide, wide.model_copy(update={"items": wide.items[:8]})):
        score(long_bank, generate(long_bank, 10, missing=0.05)[long_bank.ids], estimator="wle", cut_sum=40)
        simulate(long_bank, Protocol(max_items=2, cut_sum=40), n=10)
    calibrate(responses)
    calibrate(responses, anchors=bank)
    two = Bank(items=[dict(item) | {"id": name + item.id, "domain": name} for name in "ab" for item in bank.items])
    calibrate(generate(two, 200)[two.ids], domains={"a": "a*", "b": "b*"}, bifactor=True)
    banded = two.model_copy(
        update={"about": About(domains=(Domain(name="a", bands=bank.about.bands), Domain(name="b")))}
    )
    planned: dict[str, Any] = {"blueprint": [{"max": 6}]}
    for rules in ({}, {"select": "mpwi"}, {"band": 0.9}, planned, planned | {"band": 0.9}):  # its forms for domains
        simulate(banded, Protocol().override(**rules), n=10)
    design(bank, responses, cut_sum=4, search="exact")
    design(bank, responses, cut_sum=4, search="heuristic")
    print(f"Every kernel is compiled, in {cache_folder()}")
