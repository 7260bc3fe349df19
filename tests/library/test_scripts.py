import re
import subprocess

import pytest

from qworker.errors import StoreError
from qworker.store.format.flows import FlowStatus, FlowStop
from qworker.store.scripts import LUA, Scripts

VERBS = [path.stem for path in (LUA / "verbs").glob("*.lua")]


def test_the_assembled_scripts_pass_luacheck(tmp_path):
    for verb in VERBS:
        (tmp_path / f"{verb}.lua").write_bytes(Scripts("shop")[verb].source)
    options = "--std lua51 --no-max-line-length --no-color --quiet --ignore 212/which"
    known = ["--read-globals", "redis", "cjson", "cmsgpack", "ARGV"]
    checked = subprocess.run(["luacheck", tmp_path, *options.split(), *known], capture_output=True)
    assert checked.returncode == 0, checked.stdout.decode()


def test_every_helper_and_verb_is_used():
    lua = "".join(path.read_text() for path in LUA.glob("*/*.lua"))
    python = "".join(path.read_text() for path in LUA.parents[1].rglob("*.py"))
    helpers = re.findall(r"^function (\w+)", lua, re.M)
    assert len(helpers) == len(set(helpers))
    assert [name for name in helpers if len(re.findall(rf"\b{name}\(", lua)) < 2] == ["once"]
    assert [verb for verb in VERBS if f'"{verb}"' not in python] == []


def test_an_error_in_a_script_names_its_source_file_and_line(app, server):
    server.client.set(f"qworker:{{{app.name}}}:jobs", "not a hash")
    with pytest.raises(StoreError, match="WRONGTYPE") as caught:
        app.job(lambda: None, name="job").dispatch()

    [(file, number)] = set(re.findall(r"(\w+/\w+\.lua):(\d+)", str(caught.value)))
    assert "call('HSET', '@jobs'" in (LUA / file).read_text().split("\n")[int(number) - 1]
    assert "user_script" not in str(caught.value)


def test_the_transitions_of_a_workflow_use_just_the_states_that_python_knows():
    rows = re.findall(r"\w+ = { '(\w+)', {(.*?)} }", (LUA / "helpers/flow_states.lua").read_text())
    for part, states in (("status", FlowStatus), ("stop", FlowStop)):
        words = {word for name, moves in rows if name == part for word in re.findall(r"\w+", moves)}
        assert words - {"none"} == set(states)
