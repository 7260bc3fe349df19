"""The server that commands start when no URL is set."""

import os
import signal
import stat

import pytest

from qworker import App, ConfigError, StoreError, StoreUnavailable
from qworker.store.embedded import Server
from tests.store.workloads import STEP, steps
from tests.support import wait_until
from tests.support.project import QWORKER, is_gone
from tests.support.store import command_behind


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """Gives an app's server, and stops it afterwards."""
    monkeypatch.delenv("QWORKER_URL", raising=False)
    monkeypatch.setenv("QWORKER_HOME", str(tmp_path / "state"))
    servers = []

    def of(name):
        servers.append(Server(name))
        return servers[-1]

    yield of
    for server in servers:
        server.stop()


@pytest.fixture
def project(embedded, make_project):
    made = make_project(None)
    made.write(STEP)
    embedded(made.name)
    return made


def test_eight_commands_share_one_server_whose_jobs_survive_a_stop(project, embedded):
    commands = [project.start(QWORKER, "dispatch", "step", f"n={n}") for n in range(8)]
    assert [each.wait() for each in commands] == [0] * 8
    assert embedded(project.name).log.read_text().count("Server initialized") == 1
    running = project.json("server", "status")
    assert App(project.name, url=running["url"]).size() == 8

    assert project.json("server", "stop") == {"stopped": True}
    wait_until(lambda: is_gone(running["pid"]))
    project.drain()

    assert steps(project) == dict.fromkeys(range(8), 1)


def test_the_server_commands_say_what_they_find(project):
    assert "not running" in project.run("server", "status", code=1).stdout
    assert "was not running" in project.run("server", "stop").stdout
    started = project.json("server", "start")
    assert started["running"]
    assert project.json("server", "start") == started


def test_the_library_uses_the_server_but_never_starts_it(project, embedded):
    jobs, server = project.define(STEP), embedded(project.name)
    jobs.app.store.patience = 0

    with pytest.raises(StoreUnavailable, match=r"QWORKER_URL.*qworker server start"):
        jobs.step.dispatch(1)
    assert not server.directory.exists()

    server.start()
    assert jobs.step.dispatch(1).status() == "ready"


@pytest.mark.parametrize("command", ["work", "status"])
def test_without_a_server_program_a_command_names_both_fixes(command, project, tmp_path):
    output = project.run(command, code=1, env={"PATH": str(tmp_path)}).output
    assert "no valkey-server or redis-server on PATH" in output
    assert "QWORKER_URL" in output
    assert "Traceback" not in output


def test_it_is_private_and_has_no_port(embedded):
    server = embedded("shop")
    assert server.start()
    for path in (server.directory, server.socket):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert b"tcp_port:0\r" in command_behind(App("shop"), "INFO")


@pytest.mark.parametrize("name", ["my.app", "..", "shop/eu", "é" * 200])
def test_any_app_name_gets_a_folder_of_its_own_and_a_url(name, embedded, tmp_path):
    server = embedded(name)
    server.start()
    assert server.directory.resolve().parent == (tmp_path / "state").resolve()
    assert App(name, url=server.url).size() == App(name).size() == 0


def test_a_home_too_long_for_a_socket_works_by_any_of_its_names(embedded, tmp_path, monkeypatch):
    home = tmp_path / ("a long name " * 15) / "state"
    monkeypatch.setenv("QWORKER_HOME", str(home))
    embedded("shop").start()
    App("shop").cache.put("key", 1, 600)

    (tmp_path / "link").symlink_to(home)
    monkeypatch.setenv("QWORKER_HOME", str(tmp_path / "link"))
    assert not embedded("shop").start()
    assert App("shop").cache.get("key") == 1
    assert (home / "shop" / "appendonlydir").is_dir()


def test_a_killed_server_starts_again_with_its_data(embedded, monkeypatch):
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")
    server = embedded("shop")
    server.start()
    App("shop").cache.put("key", 1, 600)
    pid = server.pid()

    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: is_gone(pid))

    assert not server.stop()
    assert server.start()
    assert App("shop").cache.get("key") == 1


def test_a_server_that_has_lost_its_socket_can_be_stopped(embedded):
    server = embedded("shop")
    server.start()
    pid = server.pid()
    server.socket.unlink()

    assert server.stop()

    wait_until(lambda: is_gone(pid))
    assert server.start()


def test_a_server_that_cannot_read_its_data_shows_its_log(embedded):
    server = embedded("shop")
    server.start()
    server.stop()
    next((server.directory / "appendonlydir").glob("*.incr.aof")).write_text("not commands\n" * 9)

    with pytest.raises(StoreError, match="Bad file format"):
        server.start()


def test_a_home_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="set QWORKER_HOME"):
        Server("shop", tmp_path / "file").start()


def test_a_server_program_that_does_not_run_is_named(embedded, tmp_path, monkeypatch):
    (tmp_path / "redis-server").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="redis-server cannot be started"):
        embedded("shop").start()


@pytest.mark.parametrize(
    "line",
    ["restart --wait", "status", "doctor", "health", "failed list", "pause", "schedule list"],
)
def test_a_script_that_lacks_its_url_fails_and_starts_no_server(line, project, embedded):
    assert "QWORKER_URL" in project.run(*line.split(), code=1).output
    assert not embedded(project.name).directory.exists()


def test_commands_that_could_mislead_say_that_they_speak_of_the_embedded_server(project, server):
    project.run("server", "start")
    project.run("server", "stop")
    for line in ("restart --wait", "restart --json", "status", "status --json", "doctor", "health"):
        assert "embedded server" in project.run(*line.split(), code=None).output, line
    for line in ("restart --wait", "status", "doctor", "health"):
        assert "embedded" not in project.run(*line.split(), "--url", server.url, code=None).output


def test_a_mistaken_dispatch_starts_no_server(project, embedded):
    project.run("dispatch", "nothing", code=1)
    project.run("dispatch", "step", "n=many", code=2)
    assert not embedded(project.name).directory.exists()
