import sys

import httpx
import pytest

from tests.support import wait_until
from tests.support.servers import free_port


@pytest.fixture
def serve():
    """Runs `python ARGUMENTS` as a web server on loopback, and returns a client for it."""
    clients = []

    def start(project, arguments):
        port = free_port()
        process = project.start(sys.executable, *arguments.format(port=port).split())
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=20, trust_env=False)
        clients.append(client)

        def answers():
            assert process.is_running, process.output
            try:
                return client.get("/nowhere").status_code == 404
            except httpx.TransportError:
                return False

        wait_until(answers)
        return client

    yield start
    for client in clients:
        client.close()
