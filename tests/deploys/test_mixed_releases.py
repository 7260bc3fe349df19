"""During a deploy, jobs from one release meet workers of another."""


def test_an_old_worker_leaves_a_new_job_for_a_new_worker(project):
    project.write("", project.path / "old")
    handle = project.define("""
        @app.job
        def new_feature() -> int:
            return current_job().attempt
    """).new_feature.dispatch()

    project.work("--directory", "old").wait_for_output("has no job named").stop()
    assert handle.status() in ("delayed", "ready")

    project.work()
    assert handle.result(timeout=30) == 1


def test_a_renamed_job_runs_under_its_alias(project):
    handle = project.define("""
        @app.job(name="mail")
        def mail(to: str) -> str: ...
    """).mail.dispatch("ana")
    project.write("""
        @app.job(name="send_mail", aliases=["mail"])
        def send_mail(to: str) -> str:
            return f"sent to {to}"
    """)

    project.drain()

    assert handle.result(timeout=0) == "sent to ana"


def test_arguments_that_no_longer_fit_fail_as_invalid_and_can_be_replayed(project):
    source = """
        @app.job(tries=3)
        def mail({parameters}):
            note("sent", to=to)
    """
    handle = project.define(source.format(parameters="to: str")).mail.dispatch("ana")
    project.write(source.format(parameters="to: str, language: str"))

    project.drain()

    [failure] = project.json("failed", "list")
    assert (failure["cause"], failure["args"]) == ("invalid", {"to": "ana"})
    assert "language" in failure["error"]

    project.write(source.format(parameters="to: str, language: str = 'en'"))
    project.run("failed", "retry", handle.id)
    project.drain()
    assert [entry["to"] for entry in project.journal("sent")] == ["ana"]
    assert handle.status() == "succeeded"
