"""Tests of a one-minute limit that wait for nothing: the sandbox moves the clock."""

from unittest.mock import Mock, call

import analytics
import pytest


@pytest.fixture
def qworker_app():
    return analytics.app


@pytest.fixture
def post(monkeypatch):
    monkeypatch.setattr(analytics, "post", Mock())
    return analytics.post


def test_a_busy_user_waits_for_the_next_minute_and_holds_up_nobody(qworker_sandbox, post):
    for event in "abcd":
        analytics.send_event.dispatch(1, event)
    analytics.send_event.dispatch(2, "e")

    qworker_sandbox.drain()
    assert post.mock_calls == [call(1, "a"), call(1, "b"), call(2, "e")]

    qworker_sandbox.travel(70)
    qworker_sandbox.drain()
    assert post.mock_calls[3:] == [call(1, "c"), call(1, "d")]
    assert analytics.app.total_size() == 0


def test_a_429_holds_all_of_that_users_events(qworker_sandbox, post):
    post.side_effect = [analytics.TooManyRequests(retry_after=300), None, None]
    handles = [analytics.send_event.dispatch(1, event) for event in "ab"]

    qworker_sandbox.drain()
    qworker_sandbox.travel(200)
    qworker_sandbox.drain()
    assert post.call_count == 1

    qworker_sandbox.travel(101)
    qworker_sandbox.drain()
    assert [handle.status() for handle in handles] == ["succeeded", "succeeded"]
