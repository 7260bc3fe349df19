"""Tells, without running a file, whether it defines jobs."""

import ast
import contextlib
import importlib.util
import re
import sys
from pathlib import Path

_JOB_DECORATOR = re.compile(rb"^[ \t]*@[\w.]*\b(job|shared_job|on_failure)\b", re.M)
# APScheduler's.
_NOT_OURS = ("scheduled_job",)


def defines_jobs(path: Path, package: str) -> bool:
    """`package` is the one that the file is in."""
    try:
        source = path.read_bytes()
    except OSError:
        return False
    if not any(word in source for word in (b"@", b"job", b"schedule")):
        return False
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError:
        # Its import then says what is wrong, where passing over it would lose its jobs in silence.
        return bool(_JOB_DECORATOR.search(source))
    ours = {name for node in nodes for name in _imported_from_qworker(node, package)}
    return any(_defines_one(node, ours) for node in nodes)


def _imported_from_qworker(node: ast.AST, package: str) -> list[str]:
    """The names that stand for what qworker has made, such as an App or `app.job(tries=3)`."""
    if isinstance(node, ast.ImportFrom):
        with contextlib.suppress(ImportError, KeyError):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            values = vars(sys.modules[source])
            return [n.asname or n.name for n in node.names if _is_ours(values.get(n.name))]
    return []


def _is_ours(value: object) -> bool:
    # Only a function's own attribute is read, since that of a lazy object may run anything.
    maker = value if type(value) is type(_is_ours) else type(value)
    return str(maker.__module__).startswith("qworker.")


def _defines_one(node: ast.AST, ours: set[str]) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        # The app's own decorators count too, as in `@billing_job`.
        return any(
            name in ours or name == "on_failure" or "job" in name.split("_")
            for name in map(_last_name, node.decorator_list)
            if name not in _NOT_OURS
        )
    if not isinstance(node, ast.Call):
        return False
    name, owner = _last_name(node), _last_name(getattr(node.func, "value", node))
    # As in `send = app.job(function)`.
    if name in ("job", "schedule") and (owner in ours or "app" in owner.split("_")):
        return True
    is_timed = any(keyword.arg in ("cron", "every") for keyword in node.keywords)
    return name == "shared_job" or (name == "schedule" and is_timed)


def _last_name(node: ast.expr) -> str:
    """`job`, for `app.job` and for `app.job(tries=3)`."""
    while isinstance(node, ast.Call):
        node = node.func
    return getattr(node, "attr", None) or getattr(node, "id", "")
