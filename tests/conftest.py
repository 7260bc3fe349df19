import signal
import uuid

import django.conf
import pytest
from hypothesis import HealthCheck, settings

from qworker import App
from qworker.testing import sandbox
from tests.support.project import Project
from tests.support.servers import RedisServer

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by many tests, each under its own app name."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as started:
        yield started


@pytest.fixture(scope="session")
def django_settings():
    """Sets Django up in the test's own process."""
    memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    django.conf.settings.configure(DATABASES={"default": dict(memory), "other": dict(memory)})
    django.setup()


@pytest.fixture
def own_server(tmp_path):
    """For a test that restarts Redis, fills it, or counts its traffic."""
    with RedisServer(tmp_path / "redis", "--appendonly", "yes") as started:
        yield started


@pytest.fixture
def make_project(tmp_path):
    projects = []

    def make(url):
        projects.append(Project(tmp_path, url))
        return projects[-1]

    yield make
    for each in projects:
        each.close()


@pytest.fixture
def project(make_project, server):
    return make_project(server.url)


@pytest.fixture
def app(server):
    return App(f"t{uuid.uuid4().hex[:8]}", url=server.url)


@pytest.fixture
def queue(app):
    with sandbox(app) as box:
        yield box
