"""What `logging`, Django, loguru and structlog get from a worker, and what its output shows."""

import json
import logging

import pytest

# Longer than the values that loguru and rich show in full.
SECRET = "sesame-" + "0123456789" * 15

DJANGO = """
    import django
    from django.conf import settings

    if "runner" in sys.argv[0]:
        import logging

        logging.getLogger("qworker")  # It exists, so dictConfig disables it.
        settings.configure(
            SECRET_KEY="key",
            ADMINS=[("Ann", "ann@example.com")] if django.VERSION < (6,) else ["ann@example.com"],
            EMAIL_BACKEND="django.core.mail.backends.filebased.EmailBackend",
            EMAIL_FILE_PATH=HOME / "mail",
            LOGGING={
                "version": 1,
                "formatters": {"ids": {"format": "%(levelname)s <%(job_id)s> %(message)s"}},
                "handlers": {
                    "file": {
                        "class": "logging.FileHandler", "filename": "app.log", "formatter": "ids"
                    },
                    "mail": {
                        "class": "django.utils.log.AdminEmailHandler",
                        "level": "ERROR",
                        "include_html": True,
                    },
                },
                "root": {"handlers": ["file", "mail"]},
            },
        )
        django.setup()

    @app.job(tries=2, backoff=0, redact=["password"])
    def sign_up(password: str):
        shouted = password.upper()
        try:
            raise KeyError(password)
        except KeyError as error:
            raise ValueError(f"refused {password}") from error

    @app.job(timeout=0.1)
    async def hangs():
        await asyncio.sleep(60)

    @app.job
    def crashes():
        os.kill(os.getpid(), signal.SIGKILL)

    @app.job
    def changed(number: int if "runner" in sys.argv[0] else str): ...
"""


def test_djangos_handlers_hear_of_every_failure_and_of_no_secret(project):
    jobs = project.define(DJANGO)
    secret = jobs.sign_up.dispatch(SECRET)
    others = {
        "timed out": jobs.hangs.dispatch(),
        "SIGKILL": jobs.crashes.dispatch(),
        "number": jobs.changed.dispatch("text"),
    }
    output = project.drain()

    log = (project.path / "app.log").read_text()
    mail = "".join(file.read_text() for file in (project.path / "mail").iterdir())
    assert log.count(f"WARNING <{secret.id}> retrying ") == 1
    for text, handle in {"refused [redacted]": secret, **others}.items():
        [line] = [each for each in log.splitlines() if each.startswith(f"ERROR <{handle.id}>")]
        assert text in line
        assert handle.id in mail
    assert mail.count("Subject: ") == 4
    for text in (log, mail):
        assert "in sign_up\n    raise KeyError(password)" in text
        assert "sesame" not in text.lower()
    assert output.count(" failed ") == 4


TO_LOGURU = """
from loguru import logger

class ToLoguru(logging.Handler):
    def emit(self, record):
        frame, depth = sys._getframe(1), 1
        while frame.f_code.co_filename == logging.__file__:
            frame, depth = frame.f_back, depth + 1
        caller = logger.opt(depth=depth, exception=record.exc_info)
        caller.log(record.levelname, record.getMessage())

logging.root.addHandler(ToLoguru())
"""
THROUGH_A_QUEUE = """
import atexit, logging.handlers, queue
records = queue.Queue()
listener = logging.handlers.QueueListener(records, logging.StreamHandler())
listener.start()
atexit.register(listener.stop)
logging.root.addHandler(logging.handlers.QueueHandler(records))
"""
SET_UPS = {
    "no handler": "",
    "root": "logging.basicConfig()",
    "root, later": """
app.on(events.WorkerStarted)(lambda _: logging.root.addHandler(logging.StreamHandler()))
""",
    "named": """
for name in ("shop", "qworker"):
    logging.getLogger(name).addHandler(logging.StreamHandler())
""",
    "named, for errors only": """
handler = logging.StreamHandler()
handler.setLevel("ERROR")
logging.getLogger("shop").addHandler(handler)
""",
    "loguru": TO_LOGURU,
    "queue": THROUGH_A_QUEUE,
}
LOGS_AND_FAILS = """
@app.job(tries=2, backoff=0)
def job():
    if current_job().attempt == 1:
        logging.getLogger("shop").warning("my own line")
    raise ValueError("attempt-" + str(current_job().attempt))
"""


def output_with(project, set_up, *options):
    handle = project.define(f"import logging\n{LOGS_AND_FAILS}").job.dispatch()
    project.write(f"import logging\n{set_up}\n{LOGS_AND_FAILS}")
    return handle, project.drain("--quiet", *options)


@pytest.mark.parametrize("name", SET_UPS)
def test_the_output_shows_each_line_once(project, name):
    count = "logging.getLogger('qworker').addFilter(lambda record: not note('record'))"
    handle, output = output_with(project, f"{SET_UPS[name]}\n{count}")
    assert len(project.journal("record")) == 2
    assert output.count("my own line") == output.count("Traceback") == 1
    assert output.count(f"{handle.id} on default") == 2
    if name == "loguru":
        assert f"{project.module}:job:" in output


def test_json_has_one_object_for_a_failure_that_a_handler_prints(project):
    set_up = "logging.basicConfig(handlers=[logging.StreamHandler(), logging.FileHandler('log')])"
    handle, output = output_with(project, set_up, "--json")
    lines = [json.loads(line) for line in output.splitlines()]
    assert [(line["event"], line["job_id"]) for line in lines] == [
        (event, handle.id) for event in ("stderr", "retrying", "failed")
    ]
    assert "attempt-2" in (project.path / "log").read_text()


@pytest.mark.parametrize("slots", [1, 4])
def test_a_handler_that_hangs_or_raises_holds_up_no_job(project, slots):
    jobs = project.define("""
        import logging

        class Stuck(logging.Handler):
            def emit(self, record):
                until("go")
                note("heard")
                raise SystemExit("no mail server")

        if "runner" in sys.argv[0]:
            logging.getLogger("qworker").addHandler(Stuck())

        @app.job(tries=3, backoff=0)
        def job():
            if current_job().attempt < 3:
                raise ValueError
    """)
    handle = jobs.job.dispatch()
    worker = project.work("--concurrency", slots, "--stop-when-empty")
    handle.result(timeout=20)
    project.flag("go")
    assert worker.wait() == 0
    assert len(project.journal("heard")) == worker.output.count("no mail server") == 2


def test_a_sandbox_logs_failures_without_noise(app, queue, caplog, capsys, monkeypatch):
    @app.job(tries=2, backoff=0)
    def job():
        raise ValueError("broken")

    handle = job.dispatch()
    queue.drain(raise_errors=False)
    assert [(r.name, r.levelname, r.job_id, r.fate) for r in caplog.records] == [
        ("qworker", "WARNING", handle.id, "retrying"),
        ("qworker", "ERROR", handle.id, "failed"),
    ]
    assert [repr(record.exc_info[1]) for record in caplog.records] == ["ValueError('broken')"] * 2

    monkeypatch.setattr(logging.root, "handlers", [])
    job.dispatch()
    queue.drain(raise_errors=False)
    assert capsys.readouterr().err == ""


def test_a_format_with_the_job_id_works_outside_a_worker(project):
    project.write("")
    script = project.python("""
        import logging
        logging.basicConfig(format="<%(job_id)s> %(message)s")
        logging.warning("web")
        logging.warning("extra", extra={"job_id": "own"})
    """)
    assert script.wait() == 0
    assert script.output.splitlines() == ["<> web", "<own> extra"]


LEAKS = """
@app.job(redact=["password"])
def job(password: str):
    try:
        len(password) / 0
    except ZeroDivisionError:
        leak(password)
"""
LIBRARIES = {
    "loguru": """
from loguru import logger
logger.add("plain.log", format="{message} {extra}", diagnose=True)
logger.add("json.log", serialize=True, enqueue=True)

def leak(password):
    logger.bind(key=password).info("leaked {}", password)
    logger.exception("oops")
""",
    "structlog": """
import logging, structlog
printed = structlog.get_logger()
written = structlog.wrap_logger(structlog.WriteLogger(open("plain.log", "a")))
handler = logging.FileHandler("json.log")
handler.setFormatter(structlog.stdlib.ProcessorFormatter(
    processors=[structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
))
logging.root.addHandler(handler)
formatted = structlog.wrap_logger(
    logging.root, processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter]
)

def leak(password):
    for log in (printed, written, formatted):
        log.exception(f"leaked {password}", key=password)
""",
    "logging": """
import logging
handlers = [logging.StreamHandler(), logging.FileHandler("plain.log")]
logging.basicConfig(format="%(message)s %(key)s", handlers=handlers)
early = sys.stderr

def leak(password):
    logging.exception("leaked %s", password, extra={"key": password})
    print(password, file=early)
""",
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_log_library_shows_no_secret(project, library):
    project.define(LEAKS).job.dispatch(SECRET)
    project.write(LIBRARIES[library] + LEAKS)
    output = project.drain()

    assert " succeeded " in output and "Logging error" not in output
    for text in (output, *(file.read_text() for file in project.path.glob("*.log"))):
        assert "leaked [redacted]" in text and "ZeroDivisionError" in text
        assert "sesame" not in text and "0123456789" not in text


def test_a_lifespan_may_set_logging_up(project):
    jobs = project.define("""
        import contextlib, logging

        @contextlib.contextmanager
        def lifespan(app):
            from loguru import logger
            logger.add("loguru.txt")
            logging.basicConfig(filename="logging.txt")
            yield {"logger": logger}

        app = App(app.name, lifespan=lifespan)

        @app.job(redact=["password"])
        def job(password: str):
            current_job().state["logger"].info("leaked {}", password)
            logging.error("leaked %s", password)
    """)
    jobs.job.dispatch(SECRET)
    project.drain()
    for name in ("loguru.txt", "logging.txt"):
        assert "leaked [redacted]" in (project.path / name).read_text()


def test_asyncio_shows_no_secret_in_an_error_that_nobody_awaited(project):
    jobs = project.define("""
        import gc

        @app.job(redact=["password"])
        async def job(password: str):
            async def log_in():
                raise ValueError(f"leaked {password}")

            for task in [asyncio.create_task(log_in()) for _ in range(2)]:
                await task

        @app.job
        def collect():
            gc.collect()
    """)
    jobs.app.dispatch_many([jobs.job.call(SECRET), jobs.collect.call(), jobs.collect.call()])
    output = project.drain()
    assert "never retrieved" in output and "sesame" not in output


class Detached:
    def __repr__(self):
        raise RuntimeError("its session is closed")


@pytest.mark.parametrize(
    ("message", "other"), [("leaked %s %s", Detached()), ("leaked %s %c", -1), ("leaked %d %s", 1)]
)
def test_a_record_that_cannot_be_formatted_fails_no_job(app, queue, caplog, message, other):
    @app.job(redact=["password"])
    def job(password: str):
        logging.getLogger("shop").warning(message, password, other)

    handle = job.dispatch(SECRET)
    queue.drain()
    assert handle.status() == "succeeded"
    assert "leaked" in caplog.text and "sesame" not in caplog.text
