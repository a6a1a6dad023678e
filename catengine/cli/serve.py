"""`catengine serve`, `config`, `export` and `static`, and what the service's commands share."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from catengine.cli import options as o
from catengine.cli import steps
from catengine.cli.groups import Group
from catengine.errors import require
from catengine.findings import with_flags
from catengine.jobs.result import JobResult, Listener
from catengine.spec.options import Sampling
from catengine.spec.schema import names_of

_SERVE_EXTRA = (
    "fastapi",
    "uvicorn",
    "sqlalchemy",
    "alembic",
    "argon2",
    "authlib",
    "itsdangerous",
    "openpyxl",
    "pyotp",
    "python_multipart",
    "segno",
    "standardwebhooks",
    "zxcvbn",
)
Config = Annotated[Path | None, Argument(metavar="[CONFIG]", help="The config file that names the database.")]
MaybeProtocol = Annotated[
    str | None, Option(metavar="P", help="A protocol file, or a shipped one. Default: precision.")
]
Origins = Annotated[
    list[str] | None, Option("--origin", metavar="URL", help="A site that may embed the test; repeatable.")
]
IdleMinutes = Annotated[
    float | None, Option(metavar="N", min=1, max=1440, help="Close an untouched page after this long. Default: 10.")
]
Database = Annotated[
    str | None,
    Option(metavar="URL", envvar="CATENGINE_DATABASE", help="A SQLite file, or postgresql://… Default: catengine.db."),
]


def require_serve_extra() -> None:
    """Call this before importing a job that needs the extra."""
    require("serve", *_SERVE_EXTRA)


def run_in_lines(job: Callable[[Listener], JobResult]) -> None:
    """Run a job that has no output folder, and print what it says with no empty lines between."""

    def say(notes: Sequence[str], warnings: Sequence[str] = ()) -> None:
        for text in [*notes, *("Warning: " + warning for warning in warnings)]:
            print(with_flags(text), flush=True)

    say(job(Listener(announce=say)).blocks)


def _split(repeated: list[str] | None) -> tuple[str, ...] | None:
    """Return the values of an option that is repeatable and also takes commas, or None if it was not given."""
    return names_of(",".join(repeated)) if repeated else None


def serve(
    bank: Annotated[str, Argument(metavar="BANK", help="A bank, or a TOML config file with several tests.")],
    protocol: MaybeProtocol = None,
    wording: o.Wording = None,
    preview: o.Preview = False,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8000.")] = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="Default: 127.0.0.1, this machine alone.")] = None,
    database: Database = None,
    origins: Origins = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes that answer requests. Default: 1.")] = None,
    show_result: Annotated[bool, Option("--show-result", help="Show respondents their class and score.")] = False,
    open_fhir: Annotated[bool, Option("--open-fhir", help="Let FHIR clients get scores without the key.")] = False,
    public_url: Annotated[str | None, Option(metavar="URL", help="The service's address behind a proxy.")] = None,
    sessions_per_minute: Annotated[int | None, Option(metavar="N", help="From one address. Default: 6,000.")] = None,
    idle_minutes: IdleMinutes = None,
    invited_only: Annotated[bool, Option("--invited-only", help="Take only patients with a personal link.")] = False,
    email: Annotated[
        list[str] | None, Option(metavar="ADDRESS", help="Send alerts here, through CATENGINE_SMTP_URL; repeatable.")
    ] = None,
    webhook: Annotated[
        str | None, Option(metavar="URL", help="Post alerts here, signed with CATENGINE_WEBHOOK_SECRET.")
    ] = None,
    escalate_to: Annotated[
        list[str] | None, Option(metavar="ADDRESS", help="Also send reminders here; repeatable.")
    ] = None,
    remind_minutes: Annotated[
        float | None, Option(metavar="N", help="Repeat an unacknowledged alert after this long. Default: 30.")
    ] = None,
    sender: Annotated[str | None, Option(metavar="ADDRESS", help="The address that alerts come from.")] = None,
    finished: Annotated[bool, Option("--finished", help="Also tell the webhook of each finished test.")] = False,
    flags_watched: Annotated[
        bool, Option("--flags-watched", help="Send no alerts: someone watches the worklist, or polls for flags.")
    ] = False,
    staff_idle_minutes: Annotated[
        float | None, Option(metavar="N", help="Sign idle staff out after this long. Default: 15.")
    ] = None,
    retention_days: Annotated[
        int | None, Option(metavar="N", help="Remove records that are older than this, but no open flag.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Serve a bank or protocol in spite of a fault.")] = False,
    *,
    loading: o.Loading,
    sampling: Annotated[Sampling, Group("Learning from the answers")],
) -> None:
    """Put a test online: a page, a widget, an API, FHIR, alerts and staff pages."""
    require_serve_extra()
    from catengine.jobs import serving

    test = {
        "protocol": protocol,
        "preview": preview,
        "show_result": show_result,
        "force": force,
        **loading.for_loading,
        **sampling.model_dump(),
        "invited_only": invited_only,
        "wording": wording,
    }
    service = {
        "port": port,
        "host": host,
        "database": database,
        "workers": workers,
        "open_fhir": open_fhir,
        "public_url": public_url,
        "sessions_per_minute": sessions_per_minute,
        "idle_minutes": idle_minutes,
        "staff_idle_minutes": staff_idle_minutes,
        "retention_days": retention_days,
    }
    alerts = {
        "email": _split(email),
        "webhook": webhook,
        "escalate_to": _split(escalate_to),
        "remind_minutes": remind_minutes,
        "sender": sender,
        "finished": finished,
        "flags_watched": flags_watched,
    }
    settings = serving.settings_for(bank, test, service, alerts, _split(origins) or ())
    run_in_lines(partial(serving.serve, settings=settings))


def config(
    bank: o.BankName,
    protocol: MaybeProtocol = None,
    wording: o.Wording = None,
    preview: o.Preview = False,
    email: Annotated[list[str] | None, Option(metavar="ADDRESS", help="Who gets the alerts; repeatable.")] = None,
    flags_watched: Annotated[
        bool, Option("--flags-watched", help="Someone watches the worklist, so no address is needed.")
    ] = False,
    *,
    loading: o.Loading,
    writing: o.Files,
) -> None:
    """Write a folder with a service's config file and all that it names."""
    from catengine.jobs import serving

    output = steps.Output(writing, "config", [bank, protocol, wording], [serving.CONFIG_FILE])
    test = {"protocol": protocol, "wording": wording, "preview": preview, "force": writing.force, **loading.for_loading}
    alerts = {"email": _split(email), "flags_watched": flags_watched}
    output.run(partial(serving.config, bank=bank, test=test, alerts=alerts))


def export(
    config: Config = None,
    database: Database = None,
    test: Annotated[str | None, Option(metavar="NAME", help="Only this test's sessions.")] = None,
    *,
    writing: o.Files,
) -> None:
    """Write a service's stored sessions as CSV."""
    output = steps.Output(writing, "export", [config], ["sessions.csv", "log.csv"])
    require_serve_extra()
    from catengine.jobs import database as jobs

    with jobs.export(config=config, database=database, test=test) as result:
        output.write(result.files(), private=result.private)


def static(
    bank: o.BankName,
    protocol: MaybeProtocol = None,
    wording: o.Wording = None,
    preview: o.Preview = False,
    origins: Origins = None,
    idle_minutes: IdleMinutes = None,
    *,
    loading: o.Loading,
    writing: o.Files,
) -> None:
    """Write a test as one HTML file that needs no server."""
    from catengine.jobs import serving

    output = steps.Output(writing, "static", [bank, protocol, wording], ["test.html"])
    test = {"protocol": protocol, "wording": wording, "preview": preview, "force": writing.force, **loading.for_loading}
    output.run(partial(serving.static, bank=bank, test=test, origins=_split(origins) or (), idle_minutes=idle_minutes))
