"""Step 2: calibrate a bank, or choose a shipped one."""

from fastapi import APIRouter
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.files.banks import load_bank
from catengine.files.shipped import shipped
from catengine.findings import Option
from catengine.workbench import commands
from catengine.workbench.pages import Form, TheBench, page, take, take_answer, text
from catengine.workbench.questions import button

router = APIRouter()


@router.get("/bank")
def bank_page(bench: TheBench) -> Response:
    command = commands.calibration(bench)
    folder = bench.folder_of(command)
    return page(
        bench,
        "bank",
        run=bench.last_run(command),
        bank=folder and load_bank(bench.folder / folder / "bank.csv"),
        summary=folder and bench.summary_in(folder),
        dropping=lambda item: button(Option("drop", [item])),
        shipped={name: load_bank(name) for name in shipped("bank")},
    )


@router.post("/bank")
def take_bank(bench: TheBench, form: Form) -> Response:
    def act(action: str) -> str | None:
        if name := text(form, "shipped"):
            if name not in shipped("bank"):
                raise InputError("That is none of the shipped banks.")
            bench.choose(**dict(bench.choices.with_bank(name)))
            return "explore"
        bench.choose(**dict(bench.choices.with_bank("")))
        take_answer(bench, form)
        if restored := text(form, "restore"):
            bench.choose(drop=[item for item in bench.choices.drop if item != restored])
        if action == "normal":
            bench.choose(latent=None)
        command = commands.calibration(bench)
        if command is None:
            raise InputError("Finish step 1 first.")
        bench.ensure(command, "bank")
        return None

    return take(bench, "bank", form, act)
