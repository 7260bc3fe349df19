"""Assembles each verb in `lua/` with the helpers that it uses, into one script.

Redis builds a script's functions anew on every call, which for a claim would take longer than
the claim. So the helpers become the branches of one function, and `save(job)` is rewritten to
`helper(7, job)`. A helper can therefore be called, but not passed as a value.
"""

import functools
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from qworker.store.format.keys import Keys, namespace

LUA = Path(__file__).parent / "lua"

_VARIABLE = re.compile(r"local (\w+) = ")
_FUNCTION = re.compile(r"function (\w+)\((.*)\)$")
_COMMENT_OR_STRING = r"--.*|'[^']*'"
# Not a field: neither `job.name` nor `{ name = ... }`.
_NAME = re.compile(rf"{_COMMENT_OR_STRING}|(?<![\w.])([A-Za-z_]\w*)\b(?! = )(\(\)?)?")
_PLACE_IN_SCRIPT = re.compile(r"@?user_script:(\d+)")


class _Line(NamedTuple):
    text: str
    origin: str = "the assembler"  # or its file and line number


class _Function(NamedTuple):
    parameters: list[str]
    body: list[_Line]


class Script(Struct):
    source: bytes
    sha: bytes
    once: bool  # it takes a receipt
    # The words that start a call of it, before its arguments.
    by_digest: tuple[bytes, ...]
    by_source: tuple[bytes, ...]


class Scripts(dict[str, Script]):
    """One app's scripts by verb, each assembled at its first use.

    `clock_offset` is the milliseconds by which their clock is ahead of Redis's.
    """

    def __init__(self, app_name: str, clock_offset: int = 0) -> None:
        self.app_name, self.clock_offset = app_name, clock_offset
        self.named_keys = Keys(app_name)

    def __missing__(self, verb: str) -> Script:
        lines, once = _assemble(verb)
        text = "\n".join(line.text for line in lines)
        text = text.replace("CLOCK_OFFSET", str(self.clock_offset))
        source = text.replace("'@", "'" + namespace(self.app_name)).encode()
        sha = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
        keys = b"1", self.named_keys.slot
        script = Script(source, sha, once, (b"EVALSHA", sha, *keys), (b"EVAL", source, *keys))
        return self.setdefault(verb, script)


def with_source_lines(error: str, verb: str) -> str:
    """Rewrites the line numbers in a script's error as places in the files under `lua/`."""

    def origin(place: re.Match[str]) -> str:
        lines = _assemble(verb)[0]
        return lines[min(int(place[1]), len(lines)) - 1].origin

    return _PLACE_IN_SCRIPT.sub(origin, error)


@functools.cache
def _sources() -> dict[str, list[_Line]]:
    """Read together, so that a process keeps working after its release has been deleted."""
    texts = {str(path.relative_to(LUA)): path.read_text("utf-8") for path in LUA.glob("*/*.lua")}
    return {
        name: [_Line(line, f"{name}:{number}") for number, line in enumerate(text.split("\n"), 1)]
        for name, text in texts.items()
    }


@functools.cache
def _helpers() -> tuple[dict[str, _Line], dict[str, _Function]]:
    variables, functions = {}, {}
    # The other files' variables are computed from those in basics.lua.
    names = sorted(_sources(), key=lambda name: (name != "helpers/basics.lua", name))
    lines = (line for name in names if name.startswith("helpers/") for line in _sources()[name])
    for line in lines:
        if match := _VARIABLE.match(line.text):
            variables[match[1]] = line
        elif match := _FUNCTION.match(line.text):
            functions[match[1]] = _Function(re.findall(r"\w+", match[2]), list(_until_end(lines)))
    return variables, functions


def _until_end(lines: Iterator[_Line]) -> Iterator[_Line]:
    while (line := next(lines)).text != "end":
        yield line


@functools.cache
def _assemble(verb: str) -> tuple[list[_Line], bool]:
    body = _sources()[f"verbs/{verb}.lua"]
    directives = [word for line in body if line.text[:4] == "-- @" for word in line.text.split()]
    if "@once" in directives:
        body = [_Line("return once(function()"), *body, _Line("end)")]
    variables, functions = _helpers()
    used_variables: set[str] = set()
    numbers: dict[str, int] = {}

    def rewrite_name(match: re.Match[str]) -> str:
        name, brackets = match.groups()
        if name in functions and brackets:
            number = numbers.setdefault(name, len(numbers))
            return f"helper({number})" if brackets == "()" else f"helper({number}, "
        # Even a constant costs an allocation on every call, so its value takes its place.
        if name in variables and name.isupper():
            return variables[name].text.partition(" = ")[2]
        if name in variables and name not in used_variables:
            used_variables.add(name)
            rewrite([variables[name]])
        return match[0]

    def rewrite(lines: list[_Line]) -> list[_Line]:
        return [_Line(_NAME.sub(rewrite_name, text), origin) for text, origin in lines]

    body = rewrite(body)
    branches: list[_Function] = []
    while len(branches) < len(numbers):
        function = functions[list(numbers)[len(branches)]]
        branches.append(_Function(function.parameters, rewrite(function.body)))
    return [
        _Line("#!lua" if "@grows" in directives else "#!lua flags=allow-oom"),
        *(line for name, line in variables.items() if name in used_variables),
        *(_one_function(branches) if branches else []),
        *body,
    ], "@once" in directives


def _one_function(branches: list[_Function]) -> list[_Line]:
    slots = [f"arg{n}" for n in range(max(len(branch.parameters) for branch in branches))]

    def choose(low: int, high: int) -> list[_Line]:
        if high - low == 1:
            names, body = branches[low]
            renaming = _Line(f"local {', '.join(names)} = {', '.join(slots[: len(names)])}")
            return [renaming, *body] if names else body
        middle = (low + high) // 2
        return [
            *(_Line(f"if which < {middle} then"), *choose(low, middle)),
            *(_Line("else"), *choose(middle, high), _Line("end")),
        ]

    start = _Line(f"local function helper({', '.join(['which', *slots])})")
    return [start, *choose(0, len(branches)), _Line("end")]
