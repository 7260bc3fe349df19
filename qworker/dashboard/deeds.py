"""Makes a form's action happen once, and tells every sender of that form the same true outcome.

A page stamps its forms with `asked`, its moment, and `once`, a random word. Redis remembers each
form that was sent, so that a double click, a second tab or another web server finds it done.
"""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable

import msgspec

from qworker.admin.filters import BadFields
from qworker.dashboard.fields import Fields
from qworker.dashboard.rendering import Notice
from qworker.errors import QworkerError, StoreUnavailable
from qworker.store import Store
from qworker.store.operations.deeds import DEED_KEEP, NoteDeed
from qworker.store.operations.server import ReadClock

# Seconds for which a repeat waits for the outcome.
_PATIENCE = 25
_CHECK_FIRST = "Look at how things stand before you try again."


def digest_of(action: str, fields: Iterable[tuple[str, str]]) -> str:
    return hashlib.sha256(msgspec.json.encode([action, sorted(fields)])).hexdigest()[:32]


def do_once(store: Store, action: str, form: Fields, do: Callable[[], Notice]) -> Notice:
    """Raises BadFields for the sender whose form has made `do` raise that."""
    name = digest_of(action, form.multi_items())
    try:
        age = (store.call(ReadClock()).now - form.number("asked")) / 1000
        if age > DEED_KEEP or not form.text("once"):
            return Notice("Nothing was done, because that page was out of date.", "failed")
        earlier = store.call(NoteDeed(name))
    except StoreUnavailable as error:
        return Notice(f"This request did nothing: {error}.", "failed")
    try:
        if earlier is not None:
            return _outcome_of(store, name)
        notice = do()
    except StoreUnavailable as error:
        text = "It is not known whether that was done, or still will be: Redis stopped answering."
        return Notice(f"{text} {_CHECK_FIRST} ({error})", "paused")
    except QworkerError as error:
        notice = refusal(error)
        if isinstance(error, BadFields):
            _remember(store, name, notice)
            raise
    _remember(store, name, notice)
    return notice


def _remember(store: Store, name: str, notice: Notice) -> None:
    with contextlib.suppress(QworkerError):  # Its sender learns the outcome all the same.
        store.call(NoteDeed(name, f"{notice.tone} {notice.text}"))


def _outcome_of(store: Store, name: str) -> Notice:
    deadline = time.monotonic() + _PATIENCE
    while not (outcome := store.call(NoteDeed(name))):
        if time.monotonic() > deadline:
            text = "That was sent before, and is still under way or was cut short."
            return Notice(f"{text} {_CHECK_FIRST}", "paused")
        time.sleep(0.05)
    tone, _, text = outcome.partition(" ")
    return Notice(f"That was sent before, and is not done again. {text}", tone)


def refusal(error: QworkerError) -> Notice:
    text = str(error)
    # Only the plain words that errors start with, since a name must keep its case.
    if text.startswith(("the ", "there ", "that ", "no ", "nobody ", "this ")):
        text = text[0].upper() + text[1:]
    return Notice(text if text.endswith((".", "?")) else f"{text}.", "failed")
