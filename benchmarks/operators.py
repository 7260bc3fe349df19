"""Measurements of what an operator does on a full store: pages, searches, commands and a move."""

import html
import json
import re
import urllib.request
from statistics import median

from benchmarks.commands import QUERIES, milliseconds
from benchmarks.journal import now
from benchmarks.measurements import Figures
from benchmarks.rig import PATIENCE_SECONDS, Rig, free_port, is_listening
from benchmarks.scripts import longest_script, watch_scripts
from benchmarks.systems import program

PAGES = (
    *("/", "/jobs", "/jobs?state=delayed", "/jobs?search=number%3D7", "/failures"),
    *("/failures?search=wrong", "/failures?type=KeyError", "/history?span=week", "/batches"),
    *("/schedules", "/locks", "/locks?kind=fair", "/workers", "/ask/clear?queue=default"),
)
# What is typed, and whether few jobs match it or nearly all.
SEARCHES = {"an argument": "number=77777", "no match": "%C3%96zil", "all match": "bench"}
_SAMPLES = 5
_TOKEN = "the-token-of-the-benchmark"


class _Dashboard:
    def __init__(self, rig: Rig) -> None:
        rig.env["QWORKER_DASHBOARD_TOKEN"], self._port = _TOKEN, free_port()
        rig.start_service(program(f"qworker dashboard --port {self._port}"))
        rig.wait_until(lambda: is_listening(self._port), PATIENCE_SECONDS)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._opener.addheaders = [("Authorization", f"Bearer {_TOKEN}")]

    def read(self, path: str) -> str:
        with self._opener.open(f"http://127.0.0.1:{self._port}{path}") as response:
            return response.read().decode()

    def milliseconds(self, path: str) -> float:
        start = now()
        self.read(path)
        return (now() - start) * 1000

    def search(self, text: str) -> float:
        """The seconds until it has given its count, following its parts as the page does."""
        start, page = now(), self.read(f"/jobs?search={text}")
        while more := re.search(r'data-more="(.*?)"', page):
            page = self.read(html.unescape(more[1]))
        return now() - start


def on_a_full_store(rig: Rig) -> Figures:
    """A command's milliseconds are those beyond `qworker --version`."""
    rig.probe("send_failing")
    rig.run_qworker("work --stop-when-empty --quiet --concurrency 32")
    waiting = rig.probe("fill")
    (queue,) = json.loads(rig.run_qworker("status --json"))["queues"]
    if (queue["ready"], queue["failed"]) != (waiting, rig.scenario.failed_jobs):
        raise RuntimeError(f"the store does not hold what was sent: {queue}")

    def typical(command_line: str) -> float:
        return median(milliseconds(rig, command_line) for _ in range(_SAMPLES))

    watch_scripts(rig)
    start_up, web = typical("--version"), _Dashboard(rig)
    figures = {f"{query} ms": typical(query) - start_up for query in QUERIES}
    pages = [median(web.milliseconds(path) for _ in range(_SAMPLES)) for path in PAGES]
    figures |= {"median page ms": median(pages), "slowest page ms": max(pages)}
    figures |= {f"search, {name} s": web.search(text) for name, text in SEARCHES.items()}
    figures["list --arg s"] = milliseconds(rig, "list --arg number=77777") / 1000
    figures["ask about all failures s"] = web.milliseconds("/ask/retry?scope=matching") / 1000
    figures["move all s"] = milliseconds(rig, "move default other") / 1000
    figures["retry all s"] = milliseconds(rig, "failed retry all") / 1000
    return figures | {"longest script ms": longest_script(rig)["ms"]}
