"""Deliver messages by email."""

import base64
import os
import re
import smtplib
import ssl
import time
from contextlib import nullcontext, suppress
from email.mime.text import MIMEText
from email.utils import formatdate
from threading import Lock
from urllib.parse import unquote, urlsplit

from catengine.embed.origins import LOOPBACK
from catengine.errors import InputError
from catengine.findings import advice
from catengine.service.alerts.channels import DEADLINE, RefusedError, UnreachableError, cut, network_cause, text_of
from catengine.service.alerts.outbox import Message

SMTP_VARIABLE = "CATENGINE_SMTP_URL"
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 900.0  # seconds without a sign-in after one has failed, since many lock a mailbox
_PASSWORDS_OFF = ("5.7.30", "5.7.139", "5.7.9")  # Microsoft 365's replies, and Gmail's
_READY, _SIGNED_IN, _CHALLENGE, _CLOSING, _SIGN_IN_FIRST = 220, 235, 334, 421, 530  # SMTP's reply codes
_ENHANCED_CODE = re.compile(r"[245]\.\d{1,3}\.\d{1,3}\b")


def _reply_cause(code: int, text: bytes | str, refused: str) -> str:
    """Say what a reply means. Only its codes are quoted, since its text could hold a secret."""
    detail = _ENHANCED_CODE.match(text.decode("ascii", "replace") if isinstance(text, bytes) else text)
    codes = f"{code} {detail[0]}" if detail else str(code)
    if 400 <= code < 500:
        return f"the mail server has a temporary fault, or asks to wait ({codes})"
    if detail and detail[0] in _PASSWORDS_OFF:
        return (
            f"the mail server refused to sign in with this password, and may have password sign-in turned off "
            f"({codes}). The manual says how to use a relay or an app password"
        )
    if code == _SIGN_IN_FIRST:
        return f"the mail server wants a user name and password, or encryption ({codes})"
    return f"the mail server refused {refused} ({codes})"


class _SignIns:
    """Signs in to the mail server, and after a refusal keeps all this process's connections from trying again."""

    def __init__(self, user: str, password: str) -> None:
        self._user, self._password = user, password
        self._one_at_a_time = Lock()  # until the password is known to work
        self._works = False
        self._failures = 0
        self._paused_until = 0.0
        self._cause = ""

    def refuse_while_paused(self) -> None:
        if time.monotonic() < self._paused_until:
            raise UnreachableError(self._cause)

    def pause(self, code: int, text: bytes | str) -> UnreachableError:
        """Pause after a refused sign-in, twice as long each time, and return the error to raise."""
        is_temporary = code < 500
        first = FIRST_PAUSE / 6 if is_temporary else FIRST_PAUSE
        self._cause = _reply_cause(code, text, "the user name or password")
        self._paused_until = time.monotonic() + min(first * 2 ** min(self._failures, 10), LONGEST_PAUSE)
        self._failures += 1
        self._works = False
        return UnreachableError(self._cause)

    def succeeded(self) -> None:
        """A message has been accepted. Some servers refuse a password only at that step."""
        self._failures, self._works = 0, True

    def _exchange(self, server: smtplib.SMTP) -> tuple[int, bytes]:
        """`SMTP.login` takes only ASCII, and tries a wrong password with every mechanism, each a failed sign-in."""
        offered = server.esmtp_features.get("auth", "").upper().split()

        def encoded(text: str) -> str:
            return base64.b64encode(text.encode()).decode()

        if "PLAIN" in offered:
            return server.docmd("AUTH", "PLAIN " + encoded(f"\0{self._user}\0{self._password}"))
        if "LOGIN" in offered:
            reply = server.docmd("AUTH", "LOGIN")
            for secret in (self._user, self._password):
                if reply[0] == _CHALLENGE:
                    reply = server.docmd(encoded(secret))
            return reply
        if "CRAM-MD5" in offered:
            return server.login(self._user, self._password)
        raise UnreachableError("the mail server takes no password. The manual says how to use a relay")

    def sign_in(self, server: smtplib.SMTP) -> None:
        with nullcontext() if self._works else self._one_at_a_time:
            self.refuse_while_paused()
            try:
                code, text = self._exchange(server)
            except smtplib.SMTPAuthenticationError as error:
                raise self.pause(error.smtp_code, error.smtp_error) from None
            if code != _SIGNED_IN:
                raise self.pause(code, text)


class Email:
    """The channel through the mail server that the environment names."""

    most_connections = 1  # for each recipient

    def __init__(self, sender: str | None, first_recipient: str | None, site: str) -> None:
        try:
            url = urlsplit(os.environ.get(SMTP_VARIABLE, "").strip())
            self.port = url.port or {"smtp": 587 if url.username else 25, "smtps": 465}[url.scheme]
            usable = url.hostname and url.scheme in ("smtp", "smtps")
        except (ValueError, KeyError):
            usable = False
        if not usable:
            raise InputError(
                f"Email is sent through {SMTP_VARIABLE}. Set it as in smtp://USER:PASSWORD@mail.example.org:587, or "
                "with smtps:// for port 465. Write signs such as @ and / in the user and password as %40 and %2F."
            )
        user = unquote(url.username or "")
        self.host = str(url.hostname)
        self.tls_from_start = url.scheme == "smtps"
        self._site = site
        self.sign_ins = _SignIns(user, unquote(url.password or "")) if user else None
        senders = (sender, user if "@" in user else None, first_recipient)
        self.sender = next(filter(None, senders), "")
        if not self.sender:
            raise InputError(
                f"{SMTP_VARIABLE} is set, so patients can get reminders, but these have no From address. "
                + advice("Give {sender}.")
            )

    def letter(self, message: Message) -> MIMEText:
        # EmailMessage would parse each header again, which takes longer than storing an answer.
        if message.letter:
            letter = MIMEText(message.letter.body)
            letter["Subject"] = message.letter.subject
            letter["List-Unsubscribe"] = f"<{message.letter.stop_link}>"
            letter["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"  # RFC 8058
        else:
            text = text_of(message, self._site)
            letter = MIMEText(f"{text.body}\n{text.link}\n")
            letter["Subject"] = text.subject
        letter["From"] = self.sender
        letter["To"] = message.recipient
        letter["Date"] = formatdate()
        letter["Message-ID"] = f"<{message.id}@catengine.invalid>"
        letter["Auto-Submitted"] = "auto-generated"
        return letter

    def connection(self) -> "_Connection":
        return _Connection(self)


class _Connection:
    def __init__(self, email: Email) -> None:
        self._email = email
        self._server: smtplib.SMTP | None = None

    def _open(self) -> smtplib.SMTP:
        """Connect, encrypt where the server can, and sign in if there is a user name."""
        email = self._email
        if email.sign_ins:
            email.sign_ins.refuse_while_paused()
        # Made before it connects, so that a greeting that never ends can be interrupted.
        if email.tls_from_start:
            self._server = smtplib.SMTP_SSL(timeout=DEADLINE, context=ssl.create_default_context())
        else:
            self._server = smtplib.SMTP(timeout=DEADLINE)
        server = self._server
        server._host = email.host  # type: ignore[attr-defined]  # the name for TLS, which only the constructor sets
        code, text = server.connect(email.host, email.port)
        if code != _READY:
            raise UnreachableError(_reply_cause(code, text, "the connection"))
        server.ehlo()
        # A password leaves this machine only to a server whose certificate is valid.
        must_encrypt = email.sign_ins is not None and email.host not in LOOPBACK
        if not email.tls_from_start and server.has_extn("starttls"):
            server.starttls(context=ssl.create_default_context() if must_encrypt else None)
            server.ehlo()
        elif not email.tls_from_start and must_encrypt:
            raise UnreachableError("the mail server does not offer encryption, so the password is not sent")
        if email.sign_ins:
            email.sign_ins.sign_in(server)
        return server

    def _refusal(self, code: int, text: bytes | str, refused: str) -> Exception:
        cause = _reply_cause(code, text, refused)
        return UnreachableError(cause) if code in (_CLOSING, _SIGN_IN_FIRST) else RefusedError(cause)

    def send(self, message: Message) -> None:
        """Send one message, and tell a refusal of it from a server that takes none."""
        email = self._email
        try:
            server = self._server or self._open()
            server.send_message(email.letter(message), email.sender, [message.recipient])
        except smtplib.SMTPRecipientsRefused as error:
            raise self._refusal(*error.recipients[message.recipient], "the address, or to relay to it") from None
        except smtplib.SMTPSenderRefused as error:  # which holds for every message
            cause = _reply_cause(error.smtp_code, error.smtp_error, f"the sender {email.sender}")
            raise UnreachableError(cause) from None
        except smtplib.SMTPDataError as error:
            raise self._refusal(error.smtp_code, error.smtp_error, "the message") from None
        except smtplib.SMTPResponseException as error:
            raise UnreachableError(_reply_cause(error.smtp_code, error.smtp_error, "the connection")) from None
        except OSError as error:
            if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
                raise TimeoutError from None
            if isinstance(error, smtplib.SMTPServerDisconnected):
                raise UnreachableError("the mail server closed the connection") from None
            raise UnreachableError(network_cause(error, "the mail server")) from None
        if email.sign_ins:
            email.sign_ins.succeeded()

    def interrupt(self) -> None:
        cut(self._server.sock if self._server else None)

    def close(self) -> None:
        if self._server:
            with suppress(OSError):
                self._server.quit()
            self._server.close()
