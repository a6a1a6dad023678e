"""Run the app on uvicorn."""

import logging
import os
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from catengine.display.text import aligned
from catengine.embed.instrument import Instrument
from catengine.embed.lineup import Lineup
from catengine.findings import Finding
from catengine.service.access import UnavailableError
from catengine.service.alerts.mail import SMTP_VARIABLE
from catengine.service.app import create_app
from catengine.service.context import Context
from catengine.service.database import shown
from catengine.service.listening import listen
from catengine.service.settings import Settings, http_address, is_loopback
from catengine.service.staff.provider import RETURN_PATH
from catengine.service.staff.sign_ins import SignIns

_FOR_WORKERS = "CATENGINE_WORKER_SETTINGS"


def worker_app() -> FastAPI:
    """Make the app in one of several worker processes, which get their settings through the environment."""
    logging.basicConfig(format="%(message)s")
    return create_app(Settings.model_validate_json(os.environ[_FOR_WORKERS]))


def _test_lines(instrument: Instrument, link: str) -> list[tuple[str, str]]:
    """Return the banner's lines on one test."""
    bank, wording = instrument.bank, instrument.wording
    if wording.preview:
        link += "  (preview: topic labels, not the questions)"
    lines = [
        (f"Test {instrument.name}", link),
        ("  Bank", f"{len(bank)} items; {bank.scoring}; answers coded from {bank.items[0].codes[0]}"),
        ("  Protocol", instrument.protocol.describe()),
        ("  Flags", instrument.flagging),
    ]
    review = instrument.review
    warnings = [*review.faults, *review.warnings]
    if wording.untranslated:
        message = f"These [interface] texts are still in English: {', '.join(wording.untranslated)}."
        warnings.append(Finding("untranslated_interface", message))
    return lines + [("  Warning", warning) for warning in warnings]


def _battery_lines(context: Context, lineup: Lineup, link: str) -> list[tuple[str, str]]:
    lines = [(f"Battery {lineup.name}", link), ("  Asks", "; ".join(part.describe() for part in lineup.parts))]
    warnings = lineup.faults
    if lineup.repeat:
        reminders = "can go by email" if context.sends_reminders else f"are off, since {SMTP_VARIABLE} is not set"
        lines += [("  Repeats", lineup.repeat.describe()), ("  Reminders", reminders)]
        wording = lineup.first.wording
        if texts := [*wording.left_in_english(wording.visits), *wording.left_in_english(wording.reminders)]:
            message = f"These [visits] and [reminders] texts are still in English: {', '.join(texts)}."
            warnings.append(Finding("untranslated_interface", message))
    return lines + [("  Warning", warning) for warning in warnings]


def _banner(context: Context, host: str, port: int) -> str:
    """Describe the service for whoever starts it: its tests, its addresses, and where it keeps things."""
    settings = context.settings
    address = http_address(host, port)
    lines = []
    for name, lineup in context.lineups.items():
        link = f"{address}/?test={name}" if len(context.lineups) > 1 else f"{address}/"
        lines += _battery_lines(context, lineup, link) if lineup.battery else _test_lines(lineup.first, link)
        if settings.is_invited_only(name):
            lines.append(("  Takes", "invited patients only"))
    lines += [("Alerts", context.receivers.describe()), ("Staff pages", f"{settings.site}/staff")]
    with suppress(UnavailableError):  # a locked database must not keep the service from starting
        if token := SignIns(context.store.access).setup_token():
            lines.append(("  First account", f"{settings.site}/staff/setup?token={token}  (works once, for a day)"))
    if settings.is_public:
        lines.append(("  Sign-in", "needs a second factor, since other machines can reach the service"))
    if settings.sso:
        lines.append(
            ("  Single sign-on", f"by {settings.sso.issuer}, which must return to {settings.site}{RETURN_PATH}")
        )
    if settings.retention_days:
        lines.append(
            ("Retention", f"records older than {settings.retention_days:,} days are removed, but no open flag")
        )
    lines += [
        ("Answers", f"are stored in {shown(context.store.engine.url)}"),
        ("Key", f"is kept in {context.key_place}"),
        ("API docs", f"{address}/docs"),
        ("May embed it", ", ".join(settings.origins) or "no other site; allow one with --origin"),
    ]
    if not is_loopback(host):
        message = "Other machines can connect, without encryption. Put a TLS proxy in front."
        lines.append(("Warning", Finding("unencrypted_connections", message)))
    return aligned(lines)


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run the service until it is stopped. `announce` gets the banner once the service has started."""
    # The port is held from here on, so a link that is opened as soon as it is printed waits for its answer.
    with listen(settings.host, settings.port) as listener:
        host, port = listener.getsockname()[:2]
        settings = settings.model_copy(update={"port": port})
        app = create_app(settings)
        announce(_banner(app.state.context, host, port))
        # An access log would hold session ids and addresses, and so would uvicorn's lines about WebSockets.
        options: dict[str, Any] = {"access_log": False, "log_level": "warning", "ws": "none", "server_header": False}
        options |= {"workers": settings.workers, "timeout_worker_healthcheck": 60}
        with suppress(KeyboardInterrupt):  # uvicorn raises it again after its own clean shutdown
            if settings.workers == 1:
                uvicorn.Server(uvicorn.Config(app, **options)).run([listener])
            else:
                os.environ[_FOR_WORKERS] = settings.model_dump_json(exclude_defaults=True)
                config = uvicorn.Config(f"{__name__}:worker_app", factory=True, **options)
                # This process keeps the database open meanwhile, so that no other service can take it over.
                with closing(app.state.context):
                    Multiprocess(config, sockets=[listener]).run()
