"""A member of staff who uses the pages without a browser."""

import csv
import html
import io
import re
from contextlib import contextmanager
from datetime import timedelta

import pyotp
import sqlalchemy as sa

from catengine.service import clock
from catengine.service.access import Write
from catengine.service.audit import Actor
from catengine.service.staff.accounts import Accounts, Rights
from catengine.service.tables import ACCOUNTS, ALERTS, AUDIT

PASSWORD = "three unrelated words"


def text_of(reply):
    body = re.sub(r"<style>.*?</style>", "", reply.text, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def stored_alerts(client):
    return client.app.state.context.store.access.rows(sa.select(ALERTS).order_by("number"))


def logged(client):
    """Return each entry of the audit log as its actor, its sentence and its patient."""
    rows = client.app.state.context.store.access.rows(sa.select(AUDIT).order_by("number"))
    return [(row.who, f"{row.action} {row.subject}".strip(), row.participant) for row in rows]


@contextmanager
def unwritable(app):
    """Make the database itself refuse this app's writes."""
    engine = app.state.context.store.engine
    setting = "PRAGMA query_only = ON" if engine.name == "sqlite" else "SET default_transaction_read_only = on"

    def refuse_writes(connection, *_):
        connection.execute(setting)

    sa.event.listen(engine, "checkout", refuse_writes)
    yield
    sa.event.remove(engine, "checkout", refuse_writes)
    engine.dispose()


def add_account(access, name, exports=True, **rights):
    """Add an account whose owner has chosen their own password."""
    accounts = Accounts(access)
    accounts.add(name, PASSWORD, Rights(exports=exports, **rights), Actor("a test"))
    access.together(Write(ACCOUNTS.update().where(ACCOUNTS.c.name == name).values(must_change=False)))


class Nurse:
    """It signs in on `client`, with an account that it first makes."""

    def __init__(self, client, name="Nurse One", has_account=False, gives_code=True, **rights):
        self.client, self.name, self.secret, self.n_codes = client, name, None, 0
        if not has_account:
            add_account(client.app.state.context.store.access, name, **rights)
        if gives_code:
            self.sign_in()
        else:
            self.give_password()

    def arrive(self, page):
        """Take the forms' token from the page that follows a step of signing in."""
        self.token = re.search(r'name="form_token" value="(\w+)"', page.text)[1]
        return page

    def give_password(self, password=PASSWORD):
        return self.arrive(self.client.post("/staff/sign-in", data={"name": self.name, "password": password}))

    def code(self):
        """Return the app's code of the present time step, and then of the next, since each works once."""
        self.n_codes += 1
        return pyotp.TOTP(self.secret).at(clock.now() + timedelta(seconds=30 if self.n_codes > 1 else 0))

    def enrol(self, **fields):
        """Set an app up, and keep the recovery codes."""
        page = self.client.get("/staff/second-factor")
        self.secret = re.search(r"secret=(\w+)", page.text)[1]
        page = self.post("/second-factor", code=self.code(), **fields).raise_for_status()
        self.recovery_codes = re.findall(r"<li><code>(.*?)</code>", page.text)
        self.arrive(self.client.get("/staff"))

    def sign_in(self):
        step = self.give_password().url.path
        if step.endswith("/second-factor"):
            self.enrol()
        elif step.endswith("/code"):
            self.arrive(self.post("/code", code=self.code()).raise_for_status())

    def read(self, path=""):
        return text_of(self.client.get(f"/staff{path}").raise_for_status())

    def post(self, path, files=None, **fields):
        return self.client.post(f"/staff{path}", data={"form_token": self.token, **fields}, files=files)

    def go_on(self, page, step, **choices):
        """Press a button on one of the pages between a list and its links."""
        fields = {}
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text):
            fields.setdefault(name, []).append(html.unescape(value))
        return self.client.post("/staff/invite", data=fields | choices | {"step": step})

    def confirm(self, patients, **fields):
        """Invite a column of ids, or a table under the heading patient,visit[,email]. Return the page of its links."""
        page = self.post("/invite", patients=patients, **fields).raise_for_status()
        if patients.startswith("patient,visit"):
            rows = {"first_row": 2, "last_row": len(patients.splitlines())}
            rows |= {"email_column": 2} if patients.startswith("patient,visit,email") else {}
            page = self.go_on(page, "check", id_column=0, visit_column=1, **rows).raise_for_status()
        return self.go_on(page, "confirm").raise_for_status()

    def invite(self, patients, **fields):
        """Return each link's row, with its session's id."""
        batch = self.confirm(patients, **fields).url.path
        rows = csv.DictReader(io.StringIO(self.client.get(f"{batch}/links.csv").content.decode("utf-8-sig")))
        return [row | {"id": row["link"].rpartition("=")[2]} for row in rows]

    def links(self, path=""):
        """Return the paths of the patients' pages that a page links to."""
        return re.findall(r'staff(/sessions/\d+-\w+)"', self.client.get(f"/staff{path}").text)

    def open_flags(self, page):
        return re.findall(r'staff(/alerts/alert_\w+)"', self.client.get(f"/staff{page}").text)
