"""No script's work grows with the backlog."""

import contextlib
import datetime
import json
import re
import socket

from tests.store.workloads import command

JOBS = 1200
MOST_JOBS_IN_A_SCRIPT = 500


@contextlib.contextmanager
def each_script_is_small(server, ids):
    with socket.create_connection(("127.0.0.1", server.port)) as monitor:
        monitor.sendall(b"MONITOR\r\n")
        assert monitor.recv(5) == b"+OK\r\n"
        yield
        server.client.echo("the end")
        log = bytearray()
        while b'"the end"' not in log[-2000:]:
            log += monitor.recv(1 << 20)
    # A request from a socket is a script or a plain command; a script's own commands say "lua".
    scripts = re.split(rb'(?<!lua)\] "', bytes(log))
    touched = [ids.intersection(re.findall(rb"[0-9a-f]{20}\b", script)) for script in scripts]
    assert set().union(*touched) == ids
    assert max(map(len, touched)) <= MOST_JOBS_IN_A_SCRIPT


def test_jobs_that_fall_due_together_and_their_failures_are_handled_in_parts(
    own_server, make_project
):
    project = make_project(own_server.url)
    jobs = project.define(
        """
        @app.job
        async def broken():
            raise Fail("no")
        """
    )
    due = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=1)
    handles = jobs.app.dispatch_many(jobs.broken.using(at=due).call() for _ in range(JOBS))
    ids = {handle.id.encode() for handle in handles}

    def fail_them_all():
        project.run("work", "--max-jobs", JOBS, "--concurrency", 32)

    with each_script_is_small(own_server, ids):
        fail_them_all()
    with each_script_is_small(own_server, ids):
        listed = json.loads(command(project, "failed", "list", "--limit", "0", "--json"))
    assert {each["id"].encode() for each in listed} == ids
    with each_script_is_small(own_server, ids):
        command(project, "failed", "retry", "all")
    assert jobs.app.size() == JOBS
    fail_them_all()
    with each_script_is_small(own_server, ids):
        command(project, "failed", "prune", "--older-than", "0")
    assert not {"failed", "jobs", "states"} & own_server.keys_of(project.name)
