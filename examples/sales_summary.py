"""A slow query runs once, however many requests miss the cache together."""

import json
import time
from dataclasses import asdict, dataclass
from http import HTTPStatus

from qworker import App, LockTimeout

app = App("sales")


@dataclass
class Summary:
    orders: int
    revenue: int


def query_summary(team_id: int, seconds: float = 0.1) -> Summary:
    """Stands for a slow query."""
    print(f"querying the sales of team {team_id}")
    time.sleep(seconds)
    return Summary(orders=12 * team_id, revenue=3400 * team_id)


def summary_view(team_id: int, query=query_summary) -> tuple[HTTPStatus, dict[str, str], str]:
    """Returns a status, headers and a body, for any web framework."""
    try:
        summary = app.cache.remember(
            f"sales:{team_id}", 60, lambda: query(team_id), wait=1, type=Summary
        )
    except LockTimeout:
        # Another request is still computing it. A second query would only slow that one.
        return HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "5"}, "The summary is on its way."
    return HTTPStatus.OK, {"Content-Type": "application/json"}, json.dumps(asdict(summary))


if __name__ == "__main__":
    from collections import Counter
    from concurrent.futures import ThreadPoolExecutor
    from functools import partial

    from qworker.testing import sandbox

    with sandbox(app), ThreadPoolExecutor(8) as requests:
        # The second team's query takes longer than a request will wait.
        for team_id, seconds in ((1, 0.1), (2, 1.5)):
            view = partial(summary_view, query=partial(query_summary, seconds=seconds))
            answers = Counter(
                (status.value, body) for status, _, body in requests.map(view, [team_id] * 8)
            )
            for (status, body), count in sorted(answers.items()):
                print(f"  {count} of 8 got {status} {body}")
