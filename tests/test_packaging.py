"""Nothing is downloaded: the build and the installs borrow this environment's libraries."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.deploys.releases import ROOT, borrowing_venv


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(tmp_path):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path / "repository"
    shutil.copytree(ROOT / "qworker", folder / "qworker")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    for command in ("init", "add .", f"{author} commit --no-verify -m test"):
        run("git", *command.split(), cwd=folder)
    return f"git+{folder.as_uri()}"


def test_the_wheel_holds_the_lua_files_and_the_typing_marker_and_no_tests(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    scripts = {str(path.relative_to(ROOT)) for path in (ROOT / "qworker").rglob("*.lua")}

    assert scripts
    assert names >= {*scripts, "qworker/py.typed"}
    assert {name.split("/")[0] for name in names} == {"qworker"}


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_install_outside_the_checkout_runs_a_job(project, request, source):
    python = borrowing_venv(project.path / "venv")
    options = "--no-index --no-deps --no-build-isolation --ignore-installed --no-compile"
    run(python, "-m", "pip", "install", *options.split(), request.getfixturevalue(source))
    handle = project.define("""
        @app.job
        def locate_qworker() -> str:
            return events.__file__
    """).locate_qworker.dispatch()

    assert project.start(python.with_name("qworker"), "work", "--once").wait() == 0

    assert Path(handle.result(timeout=0)).is_relative_to(project.path / "venv")
