"""scripts/system-packages.sh, on a PATH where the only package manager is a stand-in."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "system-packages.sh"


@pytest.mark.parametrize(
    ("manager", "installs"),
    [("brew", "install redis luacheck"), ("apt-get", "redis-server lua-check chromium")],
)
def test_each_system_is_asked_only_for_what_it_has(manager, installs, tmp_path):
    for name, body in {manager: f'echo "$@" > {tmp_path}/asked', "id": "echo 0"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "env").symlink_to(shutil.which("env"))

    command = ["/bin/sh", SCRIPT, "redis", "luacheck", "chromium"]
    subprocess.run(command, env={"PATH": str(tmp_path)}, check=True)

    assert (tmp_path / "asked").read_text().strip().endswith(installs)
