"""Tells, without running a file, whether it defines jobs."""

import ast
from pathlib import Path


def defines_jobs(path: Path) -> bool:
    try:
        source = path.read_bytes()
    except OSError:
        return False
    if not any(word in source for word in (b"job", b"schedule", b"on_failure")):
        return False
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        # Its import then says what is wrong, where passing over it would lose its jobs in silence.
        return b"@" in source
    return any(map(_defines_one, ast.walk(tree)))


def _defines_one(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        names = map(_last_name, node.decorator_list)
        # The app's own decorators count too, as in `@billing_job`.
        return any(name == "on_failure" or "job" in name.split("_") for name in names)
    if not isinstance(node, ast.Call):
        return False
    if _last_name(node) == "schedule":
        return any(_last_name(argument) == "call" for argument in node.args)
    # As in `send = app.job(function)`.
    owner = getattr(node.func, "value", None)
    is_of_app = owner is not None and "app" in _last_name(owner).split("_")
    return _last_name(node) == "shared_job" or (_last_name(node) == "job" and is_of_app)


def _last_name(node: ast.expr) -> str:
    """`job`, for `app.job` and for `app.job(tries=3)`."""
    while isinstance(node, ast.Call):
        node = node.func
    return getattr(node, "attr", None) or getattr(node, "id", "")
