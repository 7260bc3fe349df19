"""Assembles each verb in `lua/` with the helpers that it uses.

Redis builds a script's functions anew on every call, which for a claim would take longer than
the claim. So the helpers become the branches of one function, and `save(job)` is rewritten to
`helper(7, job)`. A helper can therefore be called, but not passed as a value.
"""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

LUA = Path(__file__).parent / "lua"

_VARIABLE = re.compile(r"^local (\w+) = .*", re.M)
_FUNCTION = re.compile(r"^function (\w+)\((.*?)\)\n(.*?)^end$", re.M | re.S)
_COMMENT_OR_STRING = r"--[^\n]*|'[^'\n]*'"
# Not a field: neither `job.name` nor `{ name = ... }`.
_NAME = re.compile(rf"{_COMMENT_OR_STRING}|(?<![\w.])([A-Za-z_]\w*)\b(?! = )(\(\)?)?")


class Script(NamedTuple):
    source: bytes
    sha: bytes
    once: bool


class _Function(NamedTuple):
    parameters: list[str]
    body: str


def namespace(app_name: str) -> str:
    # The braces keep all of an app's keys in one Cluster slot.
    return f"qworker:{{{app_name}}}:"


def assemble(verb: str, app_name: str, clock_offset: int = 0) -> Script:
    text, once = _template(verb)
    text = text.replace("CLOCK_OFFSET", str(clock_offset))
    source = text.replace("'@", "'" + namespace(app_name)).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode(), once)


@functools.cache
def _sources() -> dict[str, str]:
    """Read together, so that a process keeps working after its release has been deleted."""
    return {
        f"{path.parent.name}/{path.stem}": path.read_text("utf-8") for path in LUA.glob("*/*.lua")
    }


@functools.cache
def _helpers() -> tuple[dict[str, str], dict[str, _Function]]:
    # The other files' variables are computed from those in basics.lua.
    names = sorted(_sources(), key=lambda name: (name != "helpers/basics", name))
    code = "\n".join(_sources()[name] for name in names if name.startswith("helpers/"))
    functions = {m[1]: _Function(re.findall(r"\w+", m[2]), m[3]) for m in _FUNCTION.finditer(code)}
    return {match[1]: match[0] for match in _VARIABLE.finditer(code)}, functions


@functools.cache
def _template(verb: str) -> tuple[str, bool]:
    body = _sources()[f"verbs/{verb}"]
    directives = " ".join(re.findall(r"^-- (@.*)", body, re.M)).split()
    if "@once" in directives:
        body = f"return once(function()\n{body}end)"
    variables, functions = _helpers()
    used_variables: set[str] = set()
    numbers: dict[str, int] = {}

    def rewrite(match: re.Match[str]) -> str:
        name, brackets = match.groups()
        if name in functions and brackets:
            number = numbers.setdefault(name, len(numbers))
            return f"helper({number})" if brackets == "()" else f"helper({number}, "
        if name in variables and name not in used_variables:
            used_variables.add(name)
            _NAME.sub(rewrite, variables[name])
        return match[0]

    body = _NAME.sub(rewrite, body)
    branches: list[_Function] = []
    while len(branches) < len(numbers):
        function = functions[list(numbers)[len(branches)]]
        branches.append(function._replace(body=_NAME.sub(rewrite, function.body)))
    lines = [
        "#!lua" if "@grows" in directives else "#!lua flags=allow-oom",
        *(line for name, line in variables.items() if name in used_variables),
        *([_one_function(branches)] if branches else []),
        body,
    ]
    return "\n".join(lines), "@once" in directives


def _one_function(branches: list[_Function]) -> str:
    slots = [f"arg{n}" for n in range(max(len(branch.parameters) for branch in branches))]

    def choose(low: int, high: int) -> str:
        if high - low == 1:
            slot_of = dict(zip(branches[low].parameters, slots, strict=False))
            names = f"local {', '.join(slot_of)} = {', '.join(slot_of.values())}\n"
            return (names if slot_of else "") + branches[low].body
        middle = (low + high) // 2
        return f"if which < {middle} then\n{choose(low, middle)}else\n{choose(middle, high)}end\n"

    return f"local function helper({', '.join(['which', *slots])})\n{choose(0, len(branches))}end"
