"""What import-linter's contracts in pyproject.toml cannot say."""

import ast
import graphlib
import importlib
from pathlib import Path

import grimp

from qworker.store.operations.request import Request

PACKAGE = Path(__file__).parents[1] / "qworker"


def test_no_modules_import_each_other_in_a_circle():
    """Also through a package's own __init__.py, and counting imports that are only for typing."""
    graph = grimp.build_graph("qworker", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_every_module_says_what_it_is_for():
    files = [
        path for path in PACKAGE.rglob("*.py") if path.name not in ("__main__.py", "version.py")
    ]
    assert [path for path in files if not ast.get_docstring(ast.parse(path.read_text()))] == []


def test_only_the_store_defines_requests():
    def with_subclasses(kind):
        return [kind, *(each for sub in kind.__subclasses__() for each in with_subclasses(sub))]

    for module in grimp.build_graph("qworker", cache_dir=None).modules:
        # Django's parts need its settings.
        if not (module.endswith("__main__") or ".contrib.django" in module):
            importlib.import_module(module)
    own = [kind for kind in with_subclasses(Request) if kind.__module__.startswith("qworker.")]
    assert {kind.__module__.rpartition(".")[0] for kind in own} == {"qworker.store.operations"}
    verbs = {path.stem for path in (PACKAGE / "store/lua/verbs").glob("*.lua")}
    assert {kind.verb for kind in own} - {""} == verbs
