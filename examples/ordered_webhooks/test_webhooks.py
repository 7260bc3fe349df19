"""An outage of an hour, in a moment: the sandbox moves the clock."""

import pytest
import webhooks

ACME, GLOBEX = "https://acme.example/hook", "https://globex.example/hook"


@pytest.fixture
def qworker_app():
    return webhooks.app


class Endpoints:
    def __init__(self):
        self.down, self.refused, self.received = {ACME}, 0, {ACME: [], GLOBEX: []}

    def post(self, url, event):
        if url in self.down:
            self.refused += 1
            raise ConnectionRefusedError
        self.received[url].append(event)


def test_events_keep_their_order_through_an_outage_of_an_hour(qworker_sandbox, monkeypatch):
    endpoints = Endpoints()
    monkeypatch.setattr(webhooks, "post", endpoints.post)

    for minute in range(60):
        webhooks.deliver.dispatch(ACME, minute)
        webhooks.deliver.dispatch(GLOBEX, minute)
        qworker_sandbox.drain()
        qworker_sandbox.travel(60)

    assert endpoints.received == {ACME: [], GLOBEX: list(range(60))}
    assert endpoints.refused < 20

    endpoints.down.clear()
    qworker_sandbox.travel(300)
    qworker_sandbox.drain()
    assert endpoints.received[ACME] == list(range(60))
    assert webhooks.app.total_size() == 0
