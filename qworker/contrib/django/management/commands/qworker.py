"""`manage.py qworker …`: the `qworker` command, with this project's settings and App."""

import argparse
import contextlib
import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

import click
from django.core.management.base import BaseCommand, CommandError, CommandParser

from qworker.cli import main, qworker
from qworker.contrib.django.finding import app_reference
from qworker.errors import QworkerError


class Command(BaseCommand):
    help = "Runs a qworker command, such as `work`, `status` or `failed list`."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        """click reads the arguments, so that its help and exit codes hold."""
        # Django has already acted on these two.
        own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        own.add_argument("--settings")
        own.add_argument("--pythonpath")
        arguments = own.parse_known_args(argv[2:])[1]
        try:
            _name_app(arguments)
        except QworkerError as error:
            sys.exit(f"Error: {error}")
        main(arguments, f"{os.path.basename(argv[0])} qworker")

    def handle(self, *arguments: str, **_: Any) -> None:
        """For `call_command`."""
        try:
            _name_app(list(arguments))
            with contextlib.redirect_stdout(self.stdout._out):
                qworker(arguments, "qworker", standalone_mode=False)
        except (QworkerError, click.ClickException) as error:
            raise CommandError(str(error)) from None
        except SystemExit as stop:
            if stop.code:
                raise CommandError(f"qworker {arguments[0]} has failed") from None


def _name_app(arguments: list[str]) -> None:
    """In the environment, which a worker's runners inherit."""
    options = {argument.partition("=")[0] for argument in arguments}
    if options and not options & {"--app", "--name", "--help", "-h", "--version"}:
        os.environ["QWORKER_APP"] = app_reference()
    # With --directory, each runner takes its code from what that folder then is.
    if "work" in options and "--directory" not in options:
        installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
        paths = (Path(each).absolute() for each in sys.path)
        own = [str(path) for path in paths if not any(map(path.is_relative_to, installed))]
        os.environ["PYTHONPATH"] = os.pathsep.join(own)
