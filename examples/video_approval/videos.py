"""A video is transcribed for a fee, waits for an editor's approval, and is then translated."""

from dataclasses import dataclass
from datetime import timedelta

from qworker import App, SignalTimeout, current_job

app = App("videos")

LANGUAGES = ["de", "fr", "id"]


@dataclass
class Transcript:
    text: str
    cents: int


@dataclass
class Approval:
    by: str


def buy_transcript(video: int) -> Transcript:
    """Stands for a call to an API that charges for each one."""
    return Transcript(f"the words of video {video}", cents=250)


@app.job(tries=3)
def translate(text: str, language: str) -> str:
    return f"[{language}] {text}"


@app.job(tries=5)
def publish(video: int) -> list[str]:
    job = current_job()
    transcript = job.step("transcribe", buy_transcript, video)
    try:
        approval = job.receive("approval", type=Approval, timeout=timedelta(days=3))
    except SignalTimeout:
        return []
    calls = (translate.call(transcript.text, language) for language in LANGUAGES)
    batch = job.child("translate", app.batch(calls, collect=True))
    return [f"{subtitles} (approved by {approval.by})" for subtitles in batch.results()]
