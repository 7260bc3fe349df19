"""The files for systemd, Docker and Kubernetes are read here, not run."""

import configparser
import json
import re
import shlex

import pytest
import yaml

from qworker.cli.work import work
from qworker.store.transport.url import Endpoint
from tests.deploys.releases import DEPLOY

# After --grace, a worker tries to reach Redis for up to three socket timeouts.
TIME_TO_SETTLE = 3 * Endpoint([]).timeout


def ini(path, section):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string((DEPLOY / path).read_text())
    return parser[section]


def dockerfile_command(instruction):
    text = (DEPLOY / "docker/Dockerfile").read_text()
    return json.loads(re.search(rf"^{instruction} .*?(\[.*\])$", text, re.MULTILINE)[1])


def pod():
    return yaml.safe_load((DEPLOY / "kubernetes/worker.yaml").read_text())["spec"]["template"][
        "spec"
    ]


def supervisor():
    program = ini("supervisor/qworker.conf", "program:qworker")
    return shlex.split(program["command"]), program["stopwaitsecs"]


def systemd():
    service = ini("systemd/qworker.service", "Service")
    return shlex.split(service["ExecStart"]), service["TimeoutStopSec"]


def docker():
    worker = yaml.safe_load((DEPLOY / "docker/compose.yaml").read_text())["services"]["worker"]
    return dockerfile_command("CMD"), worker["stop_grace_period"].removesuffix("s")


def kubernetes():
    return pod()["containers"][0]["command"], pod()["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("read", [supervisor, systemd, docker, kubernetes])
def test_the_command_is_valid_and_its_grace_ends_before_the_stop_period(read, tmp_path):
    (program, command, *options), stop_period = read()
    assert program.endswith("qworker") and command == "work"

    options = [option.replace("/srv/shop/current", str(tmp_path)) for option in options]
    grace = work.make_context("work", options).params["grace"]

    assert grace + TIME_TO_SETTLE < int(stop_period)


def test_the_probe_passes_only_while_a_worker_runs_and_needs_no_app(project):
    container, probe = pod()["containers"][0], dockerfile_command("HEALTHCHECK")
    assert container["readinessProbe"]["exec"]["command"] == probe
    assert container["livenessProbe"]["exec"]["command"] == probe
    arguments = [project.name if word == "shop" else word for word in probe[1:]]
    no_app = {"QWORKER_APP": "missing_module"}
    project.write("")

    worker = project.work().ready()
    assert project.run(*arguments, env=no_app).stdout.startswith("healthy")
    worker.stop()
    assert project.run(*arguments, env=no_app, code=1).stdout.startswith("unhealthy")


@pytest.mark.parametrize("path", ["systemd/qworker.service", "supervisor/redis-first.conf"])
def test_systemd_stops_redis_after_the_worker(path):
    assert {"redis.service", "redis-server.service"} <= set(ini(path, "Unit")["After"].split())
