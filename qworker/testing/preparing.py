"""What `fake` and `sandbox` both do to an app for the length of a test."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from qworker.app import App
from qworker.jobs.state import using_state
from qworker.store.transport.client import Client


@contextlib.contextmanager
def under_test(app: App, client: Client, state: Mapping[str, Any] | None) -> Iterator[None]:
    sender = app.dispatcher.sender
    with contextlib.ExitStack() as stack:
        stack.enter_context(app.store.using(client))
        stack.enter_context(using_state(state))
        # A test has no relay, so a busy machine must not make a commit leave its jobs to one.
        stack.callback(setattr, sender, "is_hurried", sender.is_hurried)
        sender.is_hurried = False
        for integration in app.integrations:
            stack.enter_context(integration.under_test())
        yield
