"""The last lines of a failed attempt."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qworker.admin import failed, jobs
from qworker.engine.last_lines import RING_SIZE, read_ring, write_to_ring

JOBS = """
import contextvars, logging
log = logging.getLogger("shop")
log.addHandler(logging.FileHandler(HOME / "file.log"))

@app.job(tries=2, backoff=0)
async def talk(name: str, lines: int, fails: bool = True):
    for n in range(lines):
        print(name, current_job().attempt, n)
        await asyncio.sleep(0)
    log.warning("logged by %s", name)
    if fails:
        raise ValueError

@app.job(redact=["card"])
def crash(card: str):
    sys.stderr.write(card[:3])
    sys.stderr.write(card[3:] + " \\x1b[2J\\n")
    log.warning("with %s", card)
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_each_failed_attempt_keeps_its_own_last_lines_and_a_success_none(project, server, options):
    module = project.define(JOBS)
    store, talk = module.app.store, module.talk
    long, short, _ = talk.dispatch("a", 5000), talk.dispatch("b", 1), talk.dispatch("c", 9, False)
    project.drain("--concurrency", 3, *options)

    def outputs(handle):
        return [run.output.split("\n") for run in jobs.show(store, handle.id).history]

    assert outputs(short) == [[f"b {n} 0", "WARNING shop: logged by b"] for n in (1, 2)]
    assert outputs(long)[1] == [
        *(f"a 2 {n}" for n in range(4951, 5000)),
        "WARNING shop: logged by a",
    ]
    assert "| b 2 0" in project.run("show", short.id).stdout
    failed.forget(store, [[long.id, short.id]])
    assert not [key for key in server.keys_of(project.name) if key.startswith(("output", "result"))]


def test_a_crash_keeps_its_lines_without_a_secret(project):
    module = project.define(JOBS)
    handle = module.crash.dispatch("sesame")
    project.drain()
    [run] = jobs.show(module.app.store, handle.id).history
    assert run.output == "[redacted] \\x1b[2J\nWARNING shop: with [redacted]"


@given(st.lists(st.text("aö", min_size=1, max_size=100), min_size=1), st.integers(1, 200))
def test_the_ring_gives_the_last_fifty_lines_whole(lines, repeats):
    ring, written = memoryview(bytearray(RING_SIZE)), 0
    for line in lines * repeats:
        written = write_to_ring(ring, write_to_ring(ring, written, line), "\n")
    assert read_ring(ring, written).split("\n") == (lines * repeats)[-50:]


def test_a_huge_line_or_a_progress_bar_does_not_push_out_the_others():
    ring, written = memoryview(bytearray(RING_SIZE)), 0
    for text in ("first\n", "x" * 10**6, "\n", "10%\r20%\r30%\n"):
        written = write_to_ring(ring, written, text)
    first, huge, bar = read_ring(ring, written).split("\n")
    assert (first, bar) == ("first", "30%") and "characters cut" in huge
