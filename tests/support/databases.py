"""Real databases, each server on a socket in a private folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import sqlalchemy

from tests.support import wait_until

KINDS = ["sqlite", "postgres", "mariadb"]

# Django's engine, and SQLAlchemy's blocking and async drivers.
_DRIVERS = {
    "sqlite": ("sqlite3", "sqlite", "sqlite+aiosqlite"),
    "postgres": ("postgresql", "postgresql+psycopg", "postgresql+asyncpg"),
    "mariadb": ("mysql", "mariadb+pymysql", "mariadb+aiomysql"),
}


class Database:
    def __init__(self, kind, name, user="", socket=""):
        self.kind, self.name = kind, name
        django_engine, driver, async_driver = _DRIVERS[kind]
        query = {"host" if kind == "postgres" else "unix_socket": socket} if socket else {}
        url = sqlalchemy.URL.create(driver, user or None, database=name, query=query)
        self.url, self.async_url = str(url), str(url.set(drivername=async_driver))
        self.django = {
            "ENGINE": f"django.db.backends.{django_engine}",
            "NAME": name,
            "USER": user,
            "HOST": socket,
        }
        self._engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        )

    def query(self, sql, **parameters):
        """On a connection of its own, so it sees only what is committed."""
        with self._engine.connect() as connection:
            result = connection.execute(sqlalchemy.text(sql), parameters)
            return [tuple(row) for row in result] if result.returns_rows else []

    def count(self, table="qworker_outbox"):
        return self.query(f"SELECT COUNT(*) FROM {table}")[0][0]


def sqlite_database(folder):
    return Database("sqlite", str(folder / f"{uuid.uuid4().hex[:8]}.db"))


class _Server:
    def __enter__(self):
        # Not under pytest's folder, whose path may be too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="db-", dir="/tmp"))
        # Neither server runs as root.
        self._account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._account:
            shutil.chown(self.folder, "nobody")
        subprocess.run(
            self._initialiser(), check=True, capture_output=True, cwd=self.folder, **self._account
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                self._command(), stdout=log, stderr=log, cwd=self.folder, **self._account
            )
        wait_until(self._answers, 60, "the database answers")

    def stop(self):
        self._process.send_signal(self._stop_signal)
        self._process.wait()

    def new_database(self):
        name = f"d{uuid.uuid4().hex[:8]}"
        self._database(self._first_database).query(f"CREATE DATABASE {name}")
        return self._database(name)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            return self._database(self._first_database).query("SELECT 1")
        except sqlalchemy.exc.OperationalError:
            return False


class Postgres(_Server):
    _first_database, _stop_signal = "postgres", signal.SIGINT

    def __init__(self, *, is_durable=False):
        self._settings = [] if is_durable else ["-c", "fsync=off"]

    def _initialiser(self):
        options = "-D data -U shop -A trust -E UTF8 --no-locale --no-sync"
        return [self._program("initdb"), *options.split()]

    def _command(self):
        return [
            self._program("postgres"),
            "-D",
            "data",
            "-k",
            self.folder,
            "-h",
            "",
            *self._settings,
        ]

    def _database(self, name):
        return Database("postgres", name, "shop", str(self.folder))

    def _program(self, name):
        return shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


class MariaDB(_Server):
    _first_database, _stop_signal = "mysql", signal.SIGTERM

    @staticmethod
    def is_installed():
        return bool(shutil.which("mariadbd") and shutil.which("mariadb-install-db"))

    def _initialiser(self):
        login = "--auth-root-authentication-method=normal"
        return ["mariadb-install-db", *self._place(), login, "--skip-test-db"]

    def _command(self):
        return ["mariadbd", *self._place(), f"--socket={self.folder}/socket", "--skip-networking"]

    def _place(self):
        # A server that starts deletes the temporary tables of any other in its tmpdir.
        folders = f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"
        return ["--no-defaults", *folders, "--innodb-log-file-size=8M"]

    def _database(self, name):
        return Database("mariadb", name, "root", f"{self.folder}/socket")
