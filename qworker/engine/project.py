"""Reads `[tool.qworker]` from a project's pyproject.toml, which may set any option of `work`."""

import sys
import tomllib
from pathlib import Path
from typing import Any

from qworker.engine.options import WorkOptions
from qworker.errors import ConfigError
from qworker.util.text import suggestion


def reach_project(directory: Path) -> dict[str, Any]:
    """For what imports the app without a worker. If the table names another folder as its
    `directory`, that becomes importable too, and its settings go first."""
    settings = read_project(directory)
    if "directory" not in settings:
        return settings
    inner = (directory / Path(str(settings["directory"])).expanduser()).absolute()
    if str(inner) not in sys.path:
        # Behind the working directory, if that is there.
        sys.path.insert(1, str(inner))
    return settings | read_project(inner)


def read_project(directory: Path) -> dict[str, Any]:
    """The `[tool.qworker]` table of the folder's pyproject.toml, with underscores in its keys."""
    path = directory / "pyproject.toml"
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("qworker", {})
        settings = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    except FileNotFoundError, NotADirectoryError:
        return {}
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise ConfigError(f"{path} cannot be read: {error}") from None
    if len(settings) < len(table):
        raise ConfigError(f"[tool.qworker] in {path} has one setting in two spellings; keep one")
    known = {*WorkOptions.__struct_fields__, "once"} - {"url"}
    for key in settings.keys() - known:
        hint = " Set QWORKER_URL, or App(url=...)." if key == "url" else suggestion(key, known)
        raise ConfigError(f"[tool.qworker] in {path} has no setting {key!r}.{hint}")
    return settings
