"""Passwords, permissions and TLS."""

import asyncio
import re
import shlex
import types
from pathlib import Path

import pytest
import redis
import trustme

from qworker import App, ConfigError, StoreUnavailable
from qworker.store.scripts import LUA, Scripts
from tests.store.certificates import TLS_FILES, issue, new_authority, plain_openssl_authority
from tests.store.workloads import STEP, use_every_feature
from tests.support.servers import RedisServer, free_port

PAGE = Path(__file__).parents[2] / "docs" / "redis.md"


def documented_rules(app_name):
    text = re.search(r"ACL SETUSER shop (.*?)```", PAGE.read_text(), re.S)[1]
    return shlex.split(text.replace("\\\n", " ").replace("{shop}", f"{{{app_name}}}"))


def size_at(url):
    app = App("shop", url=url)
    app.store.patience = 0
    return app.size()


def test_the_documented_permissions_are_enough_for_every_feature(own_server, make_project):
    project = make_project(f"redis://shop:PASSWORD@127.0.0.1:{own_server.port}/1")
    own_server.client.execute_command("ACL SETUSER", "shop", *documented_rules(project.name))

    use_every_feature(project)

    assert own_server.client.acl_log() == []
    assert own_server.client.info("keyspace").keys() == {"db1"}


def test_the_documented_permissions_are_just_the_commands_in_use(server):
    # Only the test sandbox travels, and it has a server of its own.
    verbs = {path.stem for path in (LUA / "verbs").glob("*.lua")} - {"travel"}
    source = b"".join(Scripts("shop")[verb].source for verb in verbs)
    # INCR is there as an option of ZADD.
    words = {word.lower() for word in re.findall(rb"'([A-Z]+)'", source)} - {b"incr"}
    scripted = {name.decode() for name in words & set(server.client.command_list())}

    granted = {rule[1:] for rule in documented_rules("shop") if rule.startswith("+")}

    unscripted = {"eval", "evalsha", "bzpopmin", "client|info", "info", "select"}
    assert granted == scripted - {"memory"} | {"memory|usage"} | unscripted


@pytest.mark.parametrize("rules", [["-evalsha"], ["-time"], ["resetkeys", "~other:*"]])
def test_a_missing_permission_is_called_one(rules, own_server):
    own_server.client.execute_command("ACL SETUSER", "shop", *documented_rules("shop"), *rules)
    with pytest.raises(ConfigError, match="lacks a permission") as caught:
        size_at(f"redis://shop:PASSWORD@127.0.0.1:{own_server.port}")
    assert "PASSWORD" not in str(caught.value)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("guarded"), "--requirepass", "r1ght@é/+") as started:
        yield started


@pytest.mark.parametrize("login", [":r1ght@é/+", "default:r1ght%40%C3%A9%2F%2B", "r1ght@é/+"])
def test_the_right_password_is_accepted_however_it_is_written(login, guarded):
    assert size_at(f"redis://{login}@127.0.0.1:{guarded.port}") == 0


@pytest.mark.parametrize("login", ["", "nobody:s3cret@", ":s3cret%ff@"])
def test_the_library_refuses_a_wrong_login_without_retrying(login, guarded):
    app = App("shop", url=f"redis://{login}127.0.0.1:{guarded.port}")
    app.store.patience = 1000
    with pytest.raises(ConfigError, match="refused the login"):
        app.size()


@pytest.mark.parametrize("command", ["work", "status"])
@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://:s3cret@127.0.0.1:{port}", "refused the login"),
        ("redis://:s3cret@127.0.0.1:{port}/jobs", "the Redis URL is not valid"),
    ],
)
def test_a_command_given_a_wrong_password_or_url_says_so_once(
    command, url, message, guarded, make_project
):
    project = make_project(url.format(port=guarded.port))
    project.write(STEP)

    output = project.run(command, code=1).output

    assert output.count(message) == 1
    assert "Traceback" not in output
    assert "s3cret" not in output


def test_a_working_password_appears_in_no_output_and_no_command_line(guarded, make_project):
    project = make_project(f"redis://:r1ght@é/+@127.0.0.1:{guarded.port}")
    jobs = project.define(STEP)
    worker = project.work()
    jobs.step.dispatch(1).result(30)

    shown = [" ".join(process.cmdline()) for process in worker.descendants()]
    for line in ("status --json", "doctor", "server start"):
        shown.append(project.run(*line.split(), code=None).output)
    worker.stop()

    assert "r1ght" not in "".join([*shown, worker.output, repr(jobs.app.store.client.endpoint)])


def test_a_port_where_nothing_listens_is_named():
    port = free_port()
    with pytest.raises(StoreUnavailable, match=f"127.0.0.1:{port} .*refused"):
        size_at(f"redis://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server that asks for client certificates, and whose own names only 127.0.0.1."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    issue(folder, "client", new_authority(folder, "127.0.0.1"), "127.0.0.1")
    issue(folder, "alien", trustme.CA(), "127.0.0.1")
    with RedisServer(folder, "--tls-port", port, *TLS_FILES.format(folder).split()) as server:
        yield types.SimpleNamespace(
            at=f"rediss://127.0.0.1:{port}",
            plain_port=server.port,
            trust=f"ssl_ca_certs={folder}/ca.pem",
            identity=f"ssl_certfile={folder}/client.pem&ssl_keyfile={folder}/client.key",
        )


def test_every_feature_works_over_tls_with_a_client_certificate(tls, make_project):
    use_every_feature(make_project(f"{tls.at}?{tls.trust}&{tls.identity}"))


def test_large_values_cross_tls_in_both_directions_and_from_coroutines(tls):
    app = App("large", url=f"{tls.at}?{tls.trust}&{tls.identity}")
    value = "x" * 8_000_000
    app.cache.put("sync", value, 60)
    asyncio.run(app.cache.aput("async", value, 60))
    assert asyncio.run(app.cache.aget("sync")) == app.cache.get("async") == value


def test_an_untrusted_certificate_stops_a_worker_with_advice(tls, make_project):
    project = make_project(f"{tls.at}?{tls.identity}")
    project.write(STEP)
    output = project.run("work", code=1).output
    assert "is not trusted" in output
    assert "ssl_ca_certs" in output


def test_each_check_of_the_servers_certificate_holds_unless_it_is_waived(tls):
    misnamed = f"{tls.at.replace('127.0.0.1', 'localhost')}?{tls.trust}&{tls.identity}"
    with pytest.raises(ConfigError, match=r"is not trusted.*mismatch"):
        size_at(misnamed)
    assert size_at(f"{misnamed}&ssl_check_hostname=false") == 0
    with pytest.raises(ConfigError, match="is not trusted"):
        size_at(f"{tls.at}?{tls.identity}&ssl_check_hostname=false")
    assert size_at(f"{tls.at}?{tls.identity}&ssl_cert_reqs=none") == 0


def test_a_missing_or_alien_client_certificate_is_named(tls):
    for identity in ("", tls.identity.replace("/client.", "/alien.")):
        with pytest.raises(ConfigError, match="ssl_certfile"):
            App("shop", url=f"{tls.at}?{tls.trust}&{identity}").size()


def test_a_certificate_file_that_is_missing_is_named(tls):
    with pytest.raises(ConfigError, match=r"ssl_ca_certs.*No such file"):
        size_at(f"{tls.at}?{tls.trust}.missing")
    with pytest.raises(ConfigError, match="ssl_ca_data is unusable"):
        size_at(f"{tls.at}?ssl_ca_data=é")


def test_a_url_with_the_wrong_scheme_for_its_port_suggests_the_other(tls):
    with pytest.raises(StoreUnavailable, match="rediss://"):
        size_at(tls.at.replace("rediss", "redis"))
    with pytest.raises(StoreUnavailable, match="redis://"):
        size_at(f"rediss://127.0.0.1:{tls.plain_port}?{tls.trust}&timeout=0.2")


def test_a_private_authority_passes_unless_the_url_asks_for_strict_checks(tmp_path):
    plain_openssl_authority(tmp_path)
    port = free_port()
    settings = f"--tls-port {port} --tls-auth-clients no {TLS_FILES.format(tmp_path)}"
    with RedisServer(tmp_path, *settings.split()):
        url = f"rediss://127.0.0.1:{port}?ssl_ca_certs={tmp_path}/ca.pem"
        assert size_at(url) == 0
        with pytest.raises(ConfigError, match="is not trusted"):
            size_at(f"{url}&ssl_include_verify_flags=VERIFY_X509_STRICT")


def test_a_named_authority_takes_the_place_of_the_systems(tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls.trust.partition("=")[2])
    assert size_at(f"{tls.at}?{tls.identity}") == 0
    new_authority(tmp_path, "127.0.0.1")
    with pytest.raises(ConfigError, match="is not trusted"):
        size_at(f"{tls.at}?{tls.identity}&ssl_ca_certs={tmp_path}/ca.pem")


def test_a_url_that_is_shared_with_redis_py_works_with_its_options(own_server):
    options = (
        "socket_timeout=1.5&socket_connect_timeout=1&socket_keepalive=true&retry_on_timeout=True"
        "&health_check_interval=30&max_connections=10&decode_responses=True&protocol=3"
        "&encoding=utf-8&client_name=shop-web"
    )
    url = f"{own_server.url}/2?{options}"
    assert redis.from_url(url.replace("shop-web", "other")).ping()
    app = App("shop", url=url)

    app.cache.put("key", "value")

    assert app.cache.get("key") == "value"
    [own] = [each for each in own_server.client.client_list() if each["name"] == "shop-web"]
    assert own["db"] == "2"


def test_a_password_is_accepted_by_a_server_that_needs_none(server):
    assert size_at(server.url.replace("//", "//:unneeded@")) == 0


def test_without_info_doctor_still_checks_and_a_dead_workers_job_is_taken_back(
    own_server, make_project
):
    project = make_project(f"redis://shop:PASSWORD@127.0.0.1:{own_server.port}")
    rules = *documented_rules(project.name), "-info"
    own_server.client.execute_command("ACL SETUSER", "shop", *rules)
    jobs = project.define(
        """
        @app.job(tries=2, backoff=0)
        def slow():
            note("started")
            until("go")
        """
    )
    handle = jobs.slow.dispatch()
    findings = project.run("doctor", code=1).stdout
    assert "refuses INFO" in findings
    assert "no worker serves the queue default" in findings

    first = project.work("--retry-after", 2)
    project.wait_for("started")
    first.kill_tree()
    project.flag("go")
    second = project.work("--retry-after", 2)

    handle.result(30)
    assert " error " not in second.output
