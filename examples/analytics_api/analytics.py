"""An analytics API that allows two calls a minute for each user, and five at once in all."""

from qworker import App, Concurrency, RateLimit, Release

app = App("analytics")

per_user = RateLimit("analytics:{user_id}", 2, per=60)


class TooManyRequests(Exception):
    """HTTP 429."""

    def __init__(self, retry_after: float) -> None:
        self.retry_after = retry_after


def post(user_id: int, event: str) -> None:
    """Stands for the API's client."""
    print(f"sent {event} for user {user_id}")


@app.job(limits=[per_user, Concurrency("analytics", 5)])
def send_event(user_id: int, event: str) -> None:
    try:
        post(user_id, event)
    except TooManyRequests as refusal:
        # `hold` makes this user's other jobs wait too.
        raise Release(refusal.retry_after, hold=per_user) from None
