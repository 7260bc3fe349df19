import pytest

from tests.deploys.releases import Site


@pytest.fixture
def site(project):
    made = Site(project)
    yield made
    print(made.worker_output[-4000:])
