"""Serves an ASGI app on loopback, and talks to it as a browser would."""

import contextlib
import html
import re
import threading
import time

import httpx
import uvicorn

from qworker.dashboard.asking import QUESTIONS
from qworker.dashboard.serving import listen
from qworker.util.ids import new_id

TOKEN = "a-token-for-the-tests"
PAGES = [
    *("/", "/history", "/history?span=week", "/failures", "/batches", "/schedules", "/locks"),
    *(f"/jobs?state={s}" for s in ("ready", "running", "delayed", "blocked", "succeeded")),
    *("/jobs", "/history?span=5m&sort=runtime", "/outbox", "/workers", "/metrics"),
]


class Visitor(httpx.Client):
    def __init__(self, url):
        # `verify=False` only saves loading certificates: nothing here uses TLS.
        super().__init__(base_url=url, timeout=30, trust_env=False, verify=False)
        self.origin = f"http://{self.base_url.netloc.decode()}"

    def read(self, path, **query):
        response = self.get(path, params=query or None, follow_redirects=True)
        assert response.status_code == 200, text_of(response)
        return response

    def press(self, action, **fields):
        """Sends what a button of a page that has just been loaded would."""
        if action in QUESTIONS:
            return self.get(f"/ask/{action}", params=fields, follow_redirects=True)
        return self.submit(f"/actions/{action}", stamp() | fields)

    def submit(self, path, fields):
        return self.post(path, data=fields, headers={"Origin": self.origin}, follow_redirects=True)

    def agree(self, question):
        path = re.search(r'class="card dialog" method="post" action="(.*?)"', question.text)[1]
        fields = {}
        for name, value in re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', question.text):
            fields.setdefault(name, []).append(html.unescape(value))
        return self.submit(path, fields)


def stamp():
    return {"asked": int(time.time() * 1000), "once": new_id()}


def notice_of(response):
    """Its tone and its text."""
    tone, text = re.search(r'id="notice" class="banner (\w+)".*?>(.*?)</p>', response.text).groups()
    return tone, html.unescape(re.sub(r"<[^>]*>", "", text))


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@contextlib.contextmanager
def served(asgi):
    listener = listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = uvicorn.Server(uvicorn.Config(asgi, log_config=None, access_log=False, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        with Visitor(url) as visitor:
            yield visitor
    finally:
        server.should_exit = True
        thread.join()
