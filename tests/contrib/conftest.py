import sys
from pathlib import Path

import httpx
import pytest

from tests.support import wait_until
from tests.support.servers import free_port


@pytest.fixture
def serve():
    """Runs one of this environment's commands as a web server, and returns a client for it."""
    clients = []

    def start(project, command):
        port = free_port()
        program, *arguments = command.format(port=port).split()
        process = project.start(Path(sys.executable).with_name(program), *arguments)
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=20, trust_env=False)
        clients.append(client)

        def answers():
            assert process.is_running, process.output
            try:
                return client.get("/nowhere").status_code in (401, 404)
            except httpx.TransportError:
                return False

        wait_until(answers)
        return client

    yield start
    for client in clients:
        client.close()
