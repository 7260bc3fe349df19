"""Always in other processes, because `sentry_sdk.init` patches the standard library."""

import base64
import json
import textwrap
import uuid

SET_UP = """
import logging, sentry_sdk
from qworker.contrib.sentry import Sentry

class Journal(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            note("event", event=event)

sentry_sdk.init(
    dsn="http://key@127.0.0.1/1", transport=Journal, auto_enabling_integrations=False,
    attach_stacktrace=True,
)
app = App(app.name, integrations=[Sentry({options})])
"""


def events_of(project, jobs, dispatches, *work_options, options=""):
    project.write(SET_UP.format(options=options) + textwrap.dedent(jobs))
    producer = project.python(dispatches)
    assert producer.wait() == 0, producer.output
    project.drain(*work_options)
    return [entry["event"] for entry in project.journal("event")]


def raised(event):
    return event["exception"]["values"][-1]


def test_a_final_failure_is_reported_once_with_its_own_scope_and_trace(project):
    events = events_of(
        project,
        """
        @app.job(name="charge", queue="money", tries=2, backoff=0)
        async def charge(order: int):
            sentry_sdk.set_tag("order", str(order))
            sentry_sdk.add_breadcrumb(message=f"charging {order}")
            await asyncio.sleep(0)
            raise ValueError(order)

        @app.job
        def released():
            raise Release(60)
        """,
        """
        released.dispatch()
        ids = [charge.dispatch(order).id for order in (0, 1)]
        note("sent", ids=ids, trace=sentry_sdk.get_traceparent())
        """,
        "--concurrency=4",
    )

    [sent] = project.journal("sent")
    assert sorted(raised(event)["value"] for event in events) == ["0", "1"]
    for event in events:
        order = raised(event)["value"]
        assert (event["level"], event["transaction"]) == ("error", "charge")
        assert event["tags"] == {
            "qworker.job": "charge",
            "qworker.queue": "money",
            "qworker.cause": "exception",
            "order": order,
        }
        assert event["contexts"]["qworker"]["id"] == sent["ids"][int(order)]
        assert sent["trace"].startswith(event["contexts"]["trace"]["trace_id"])
        assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == [
            f"charging {order}"
        ]
        assert raised(event)["mechanism"]["handled"] is False
        assert raised(event)["stacktrace"]["frames"][-1]["vars"] == {"order": order}


def test_retries_can_be_reported_as_warnings_and_a_hooks_error_is_reported(project):
    events = events_of(
        project,
        """
        @app.job(tries=2, backoff=0)
        def charge():
            raise ValueError

        @charge.on_failure
        def hook(failure):
            raise Fail("no mail server")
        """,
        "charge.dispatch()",
        options="retries=True",
    )

    assert [(e["level"], raised(e)["type"], "qworker.hook" in e["tags"]) for e in events] == [
        ("warning", "ValueError", False),
        ("error", "ValueError", False),
        ("error", "Fail", True),
    ]


def test_timeouts_and_crashes_are_reported(project):
    events = events_of(
        project,
        """
        @app.job(name="crashes")
        def crashes():
            os.kill(os.getpid(), signal.SIGKILL)

        @app.job(name="awaits", timeout=0.3)
        async def awaits():
            await asyncio.sleep(60)

        @app.job(name="sleeps", timeout=0.3)
        def sleeps():
            time.sleep(60)
        """,
        "crashes.dispatch(), awaits.dispatch(), sleeps.dispatch()",
    )

    assert sorted((*e["fingerprint"][1:], e["tags"]["qworker.cause"]) for e in events) == [
        ("awaits", "JobTimeout", "timeout"),
        ("crashes", "Crash", "crash"),
        ("sleeps", "JobTimeout", "timeout"),
    ]
    by_job = {event["transaction"]: raised(event) for event in events}
    assert "SIGKILL" in by_job["crashes"]["value"]
    assert "sleeps" in [frame["function"] for frame in by_job["sleeps"]["stacktrace"]["frames"]]


def test_a_redacted_parameter_never_reaches_sentry(project):
    secret = uuid.uuid4().hex
    events = events_of(
        project,
        """
        import base64, types

        @app.job(redact=["card"])
        def charge(card: str, ending: str) -> str:
            header = base64.b64encode(card.encode())
            loop = {"card": types.SimpleNamespace(number=card), card: 1}
            loop["again"] = loop
            sentry_sdk.set_extra("request", loop)
            sentry_sdk.add_breadcrumb(message=f"using {card}")
            logging.warning("using %s", card, extra={"number": card})
            if ending == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if ending == "return":
                return card
            sentry_sdk.capture_message(f"about to use {card}")
            try:
                int(card + "x")
            except ValueError as error:
                raise RuntimeError(card) from error

        @charge.on_failure
        def hook(failure):
            if failure.cause == "exception":
                raise Fail(failure.args)

        @app.job
        def neighbour():
            sentry_sdk.capture_message("next in the same runner")
        """,
        f"""
        charge.dispatch({secret!r}, "return"), neighbour.dispatch()
        charge.dispatch({secret!r}, "raise"), charge.dispatch({secret!r}, "crash")
        older = App(app.name).job(lambda card: None, name=charge.name, redact=["card"])
        older.dispatch({secret!r})
        """,
    )

    sent = json.dumps(events)
    assert sorted(event.get("message") or raised(event)["type"] for event in events) == [
        "Crash",
        "Fail",
        "InvalidArguments",
        "RuntimeError",
        "about to use [redacted]",
        "next in the same runner",
    ]
    assert secret not in sent
    assert base64.b64encode(secret.encode()).decode() not in sent


def test_a_failure_is_not_reported_again_from_its_log_record(project):
    events = events_of(
        project,
        """
        from sentry_sdk.integrations.logging import LoggingIntegration

        sentry_sdk.init(
            dsn="http://key@127.0.0.1/1", transport=Journal, default_integrations=False,
            integrations=[LoggingIntegration(event_level=logging.WARNING)],
        )
        logging.getLogger("qworker").addFilter(lambda record: not note("record"))

        @app.job(tries=2, backoff=0)
        def charge():
            logging.error("my own")
            raise ValueError
        """,
        "charge.dispatch()",
    )

    assert len(project.journal("record")) == 2
    assert [event.get("logger") or raised(event)["type"] for event in events] == [
        "root",
        "root",
        "ValueError",
    ]
