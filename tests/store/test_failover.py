"""The primary changes under running workers and producers."""

import contextlib

import pytest

from qworker import App, ConfigError, StoreUnavailable
from tests.store.certificates import new_authority
from tests.store.topologies import Cluster, Sentinel, catch_up, replicated
from tests.store.workloads import STEP, Stream, steps, use_every_feature
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.servers import free_port


@pytest.fixture
def pair(tmp_path):
    with replicated(tmp_path) as servers:
        yield servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def port_in_use(app):
    with contextlib.suppress(OSError):
        return app.store.client.connect().address[1]


def drained(jobs):
    wait_until(lambda: jobs.app.total_size() == 0, what="the queue is empty")


def test_clients_leave_a_demoted_primary_that_keeps_their_sockets_open(pair, make_project):
    primary, replica = pair
    with Proxy(primary.port) as address:
        project = make_project(address.url)
        jobs = project.define(STEP)
        worker = project.work("--concurrency", 4)
        with Stream(project, jobs.step) as stream:
            stream.flows()
            primary.client.execute_command("FAILOVER")
            wait_until(lambda: "errorstat_READONLY" in primary.client.info("errorstats"))
            address.point_at(replica.port)
            stream.flows()
        drained(jobs)
        worker.stop()

    assert primary.client.info()["role"] == "slave"
    assert steps(project) == dict.fromkeys(stream.accepted, 1)


@pytest.mark.parametrize("cause", ["the primary dies", "an operator asks"])
def test_a_sentinel_failover_loses_no_job_that_the_replica_had(cause, pair, make_project, tmp_path):
    primary, replica = pair
    with Sentinel(tmp_path / "sentinel", primary) as sentinel:
        absent = f"127.0.0.1:{free_port()}"
        project = make_project(f"redis+sentinel://{absent},127.0.0.1:{sentinel.port}/main")
        jobs = project.define(STEP)
        worker = project.work("--concurrency", 4, "--tries", 3, "--backoff", 0, "--retry-after", 5)
        wait_until(sentinel.knows_a_replica)
        with Stream(project, jobs.step) as stream:
            stream.flows()
            jobs.app.dispatch_many(jobs.step.call(n) for n in range(-300, 0))
            replicated_jobs = [*range(-300, 0), *stream.accepted]
            catch_up(primary)
            if cause == "the primary dies":
                primary.kill()
            else:
                sentinel.client.sentinel_failover("main")
            wait_until(lambda: sentinel.primary_port() == replica.port)
            wait_until(lambda: port_in_use(jobs.app) == replica.port)
            later = len(stream.accepted) + 1
            stream.flows()
        drained(jobs)
        worker.stop()

    assert steps(project).keys() >= {*replicated_jobs, *stream.accepted[later:]}
    assert "failed" not in replica.keys_of(project.name)


def test_a_job_whose_end_the_new_primary_missed_is_not_left_running(pair, make_project):
    primary, replica = pair
    with Proxy(primary.port) as address:
        project = make_project(address.url)
        jobs = project.define(
            """
            @app.job(tries=2, backoff=0)
            def slow():
                note("started")
                until("go")
            """
        )
        project.work()
        handle = jobs.slow.dispatch()
        project.wait_for("started")
        catch_up(primary)
        replica.client.replicaof("NO", "ONE")
        project.flag("go")
        handle.result(30)

        address.point_at(replica.port)
        primary.kill()
        wait_until(lambda: handle.status() == "succeeded", 20)


def test_a_sentinel_has_its_own_password_and_names_what_is_wrong(server, tmp_path):
    with Sentinel(tmp_path / "sentinel", server, "requirepass s3cret") as sentinel:

        def size(ending):
            app = App("guarded", url=f"redis+sentinel://127.0.0.1:{sentinel.port}/{ending}")
            app.store.patience = 0
            return app.size()

        assert size("main/1?sentinel_password=s3cret") == 0
        with pytest.raises(StoreUnavailable, match="no sentinel knows the service 'other'"):
            size("other?sentinel_password=s3cret")
        for login in ("", "?sentinel_password=wr0ng"):
            with pytest.raises(ConfigError, match="sentinel_password") as caught:
                size("main" + login)
            assert "wr0ng" not in str(caught.value)


def test_a_plain_url_that_names_a_sentinel_says_so(server, tmp_path):
    with Sentinel(tmp_path / "sentinel", server) as sentinel:
        app = App("mistaken", url=sentinel.url)
        with pytest.raises(ConfigError, match=r"redis\+sentinel://") as caught:
            app.cache.put("private", "value", 60)
    assert "private" not in str(caught.value)


def test_every_feature_works_in_a_cluster_through_a_node_that_lacks_the_slot(cluster, make_project):
    project = make_project("redis://unset")
    owner, other, _ = cluster.by_ownership(cluster.slot_of(project.name))
    project.url = f"redis+cluster://127.0.0.1:{free_port()},127.0.0.1:{other.port}"
    project.env["QWORKER_URL"] = project.url

    use_every_feature(project)

    assert owner.keys_of(project.name)
    assert not other.keys_of(project.name)


def test_every_job_runs_once_while_its_cluster_slot_moves_twice(cluster, make_project):
    project = make_project(f"redis+cluster://127.0.0.1:{cluster.nodes[0].port}")
    jobs = project.define(STEP)
    slot = cluster.slot_of(project.name)
    first, second, _ = cluster.by_ownership(slot)
    worker = project.work("--concurrency", 4)

    with Stream(project, jobs.step) as stream:
        for source, target in ((first, second), (second, first)):
            stream.flows()
            source.client.config_resetstat()

            def turns_clients_away(source=source):
                return source.client.info("errorstats").get("errorstat_ASK", {}).get("count", 0) > 5

            cluster.move(slot, source, target, lambda: wait_until(turns_clients_away))
            assert not source.keys_of(project.name)
        stream.flows()
    drained(jobs)
    worker.stop()

    assert steps(project) == dict.fromkeys(stream.accepted, 1)


def test_a_cluster_has_no_second_database(cluster):
    with pytest.raises(ConfigError, match="has no database 1"):
        App("numbered", url=f"{cluster.nodes[0].url}/1").size()


def test_a_cluster_node_that_dies_is_replaced_though_the_url_names_only_it(tmp_path, make_project):
    with Cluster(tmp_path / "cluster", "--cluster-node-timeout", 2000) as cluster:
        project = make_project("redis://unset")
        owner, *_ = cluster.by_ownership(cluster.slot_of(project.name))
        replica = cluster.add_replica(owner)
        project.url = project.env["QWORKER_URL"] = f"redis+cluster://127.0.0.1:{owner.port}"
        jobs = project.define(STEP)
        worker = project.work("--concurrency", 4, "--tries", 3, "--backoff", 0, "--retry-after", 30)
        with Stream(project, jobs.step) as stream:
            stream.flows()
            jobs.app.dispatch_many(jobs.step.call(n) for n in range(-300, 0))
            replicated_jobs = [*range(-300, 0), *stream.accepted]
            offset = owner.client.info()["master_repl_offset"]
            wait_until(lambda: replica.client.info()["master_repl_offset"] >= offset)
            owner.kill()
            wait_until(lambda: replica.client.info()["role"] == "master", 60)
            later = len(stream.accepted) + 1
            stream.flows()
        drained(jobs)
        worker.stop()

        assert steps(project).keys() >= {*replicated_jobs, *stream.accepted[later:]}
        assert "failed" not in replica.keys_of(project.name)


def test_a_tls_cluster_is_reached_by_address_and_checked_against_the_urls_name(tmp_path):
    new_authority(tmp_path, "localhost")
    with Cluster(tmp_path, certificates=tmp_path) as cluster:
        owner, other, _ = cluster.by_ownership(cluster.slot_of("shop"))
        rest = f"{other.tls_port}?ssl_ca_certs={tmp_path}/ca.pem"
        # Without `+cluster`, it learns the owner's address from a redirect.
        for count, scheme in enumerate(("rediss+cluster", "rediss"), 1):
            assert App("shop", url=f"{scheme}://localhost:{rest}").cache.increment("n") == count
        assert owner.keys_of("shop")
        with pytest.raises(ConfigError, match="is not trusted"):
            App("shop", url=f"rediss+cluster://127.0.0.1:{rest}").size()


def test_celerys_sentinel_url_works(server, tmp_path):
    with Sentinel(tmp_path / "sentinel", server) as sentinel:
        ports = free_port(), sentinel.port
        url = ";".join(f"sentinel://127.0.0.1:{port}/1" for port in ports) + "?master_name=main"
        assert App("celery", url=url).size() == 0


def test_silent_sentinels_get_half_a_second_each_and_the_primary_stays_in_use(server, tmp_path):
    with contextlib.ExitStack() as stack:
        sentinel = stack.enter_context(Sentinel(tmp_path / "sentinel", server))
        proxies = [stack.enter_context(Proxy(sentinel.port)) for _ in range(3)]
        hosts = ",".join(proxy.url.removeprefix("redis://") for proxy in proxies)
        # With this timeout for each Sentinel, the test would never end.
        url = f"redis+sentinel://{hosts}/main?timeout=600"
        connected, new = App("silent", url=url), App("silent", url=url)
        new.store.patience = 0
        assert connected.size() == 0
        for proxy in proxies:
            proxy.is_open.clear()

        with pytest.raises(StoreUnavailable, match=r"no sentinel answers: no answer in 0\.5 s"):
            new.size()
        assert connected.size() == 0


def test_a_dead_primary_is_named_beside_its_sentinels(own_server, tmp_path):
    with Sentinel(tmp_path / "sentinel", own_server) as sentinel:
        app = App("shop", url=f"redis+sentinel://127.0.0.1:{sentinel.port}/main")
        app.store.patience = 0
        own_server.kill()
        with pytest.raises(StoreUnavailable, match=f"127.0.0.1:{own_server.port}, the primary of"):
            app.size()
