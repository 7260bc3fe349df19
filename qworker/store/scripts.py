"""Assembles each verb in `lua/` with the helpers that it uses."""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

LUA = Path(__file__).parent / "lua"

_DEFINITION = re.compile(r"^local (\w+) = [^\n]*|^function (\w+)\(.*?^end$", re.M | re.S)
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|'[^'\n]*'")
# Not a field: neither `job.name` nor `{ name = ... }`.
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*\b(?! = )")


class Script(NamedTuple):
    source: bytes
    sha: bytes
    once: bool


def namespace(app_name: str) -> str:
    # The braces keep all of an app's keys in one Cluster slot.
    return f"qworker:{{{app_name}}}:"


@functools.cache
def _helpers() -> dict[str, str]:
    # The other files' variables are computed from those in basics.lua.
    paths = sorted((LUA / "helpers").glob("*.lua"), key=lambda p: (p.stem != "basics", p.stem))
    return {
        match[1] or match[2]: match[0]
        for path in paths
        for match in _DEFINITION.finditer(path.read_text("utf-8"))
    }


def _helpers_used_by(code: str) -> dict[str, str]:
    helpers, used, unread = _helpers(), set(), [code]
    while unread:
        for name in _NAME.findall(_COMMENT_OR_STRING.sub("", unread.pop())):
            if name in helpers and name not in used:
                used.add(name)
                unread.append(helpers[name])
    return {name: code for name, code in helpers.items() if name in used}


def assemble(verb: str, app_name: str, clock_offset: int = 0) -> Script:
    body = (LUA / "verbs" / f"{verb}.lua").read_text("utf-8")
    directives = " ".join(re.findall(r"^-- (@.*)", body, re.M)).split()
    if "@once" in directives:
        body = f"return once(function()\n{body}end)"
    used = _helpers_used_by(body)
    functions = {name: code for name, code in used.items() if code.startswith("function")}
    lines = [
        "#!lua" if "@grows" in directives else "#!lua flags=allow-oom",
        *(code for name, code in used.items() if name not in functions),
        *([f"local {', '.join(functions)}"] if functions else []),
        *functions.values(),
        body,
    ]
    text = "\n".join(lines).replace("CLOCK_OFFSET", str(clock_offset))
    source = text.replace("'@", "'" + namespace(app_name)).encode()
    sha = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
    return Script(source, sha, "@once" in directives)
