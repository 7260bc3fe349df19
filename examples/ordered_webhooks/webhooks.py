"""Each customer's webhooks arrive in their order, however long the endpoint is down."""

import urllib.request

from qworker import App, Breaker, Ordered

app = App("webhooks")


def post(url: str, event: int) -> None:
    with urllib.request.urlopen(url, f'{{"event": {event}}}'.encode(), timeout=10):
        pass


@app.job(
    # If an event is still undelivered after a day, later ones wait for an operator.
    ordered=Ordered("hook:{url}", on_failure="hold"),
    retry_for=86400,
    backoff=5,
    # A dead endpoint gets one request in five minutes, and not one in five seconds.
    limits=[Breaker("hook:{url}", failures=3, per=300, cooldown=300, on=[OSError])],
)
def deliver(url: str, event: int) -> None:
    post(url, event)
