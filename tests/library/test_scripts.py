import re
import subprocess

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
