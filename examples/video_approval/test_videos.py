"""A crash and a wait of days, in a moment: the sandbox plays both."""

from datetime import timedelta

import pytest
import videos


@pytest.fixture
def qworker_app():
    return videos.app


@pytest.fixture
def bought(monkeypatch):
    videos_paid_for = []

    def buy_transcript(video: int) -> videos.Transcript:
        videos_paid_for.append(video)
        return videos.Transcript("hello", cents=250)

    monkeypatch.setattr(videos, "buy_transcript", buy_transcript)
    return videos_paid_for


def test_a_transcript_is_bought_once_through_a_crash_and_a_wait(qworker_sandbox, bought):
    handle = videos.publish.dispatch(7)
    qworker_sandbox.crash(handle, after_step="transcribe")
    for _ in range(3):
        qworker_sandbox.drain()
        qworker_sandbox.travel(timedelta(hours=12))
    assert handle.status() == "blocked"

    handle.signal("approval", videos.Approval(by="ada"))
    qworker_sandbox.drain()

    assert handle.result() == [f"[{code}] hello (approved by ada)" for code in ("de", "fr", "id")]
    assert bought == [7]


def test_nothing_is_translated_without_an_approval_in_three_days(qworker_sandbox, bought):
    handle = videos.publish.dispatch(7)
    qworker_sandbox.drain()
    qworker_sandbox.travel(timedelta(days=3))

    assert not handle.signal("approval", videos.Approval(by="ada"))
    qworker_sandbox.drain()
    assert handle.result() == []
