"""A throwaway PostgreSQL server on loopback, which asks for a password."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg import sql

from federation import free_port, until
from support import absent

TYPES = {"b": "boolean", "i": "bigint", "u": "bigint", "f": "double precision", "M": "timestamp"}


class Postgres(contextlib.AbstractContextManager):
    """Give `url` to an agent's --data, after `load("patients", frame)`."""

    user = "registrar"
    password = "tr0ub4dor@horse/staple"  # a URL must escape two of its characters

    def __init__(self):
        self.programs = _programs()
        self.port = free_port()
        self.url = self.url_with(self.password)
        self.process = None

    def __enter__(self):
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="gradmesh-postgres-"))
        self.owner = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        try:
            (self.folder / "password").write_text(self.password)
            for path in (self.folder, self.folder / "password") if self.owner else ():
                shutil.chown(path, self.owner["user"])
            login = ["--username", self.user, "--pwfile", "password", "--auth", "scram-sha-256"]
            command = [self.programs / "initdb", "data", "--no-sync", "--no-locale", "-E", "UTF8", *login]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.owner)
            assert done.returncode == 0, done.stderr
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def url_with(self, password):
        """None leaves the password out."""
        secret = "" if password is None else ":" + quote(password, safe="")
        return f"postgresql://{self.user}{secret}@127.0.0.1:{self.port}/postgres"

    def start(self):
        """Start the server, or start it again with the same rows."""
        settings = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]  # no Unix socket, and no fsync
        command = [self.programs / "postgres", "-D", "data", *settings]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self.owner)
        until(self._answers, what="PostgreSQL to start")

    def stop(self):
        if self.process is not None:
            self.process.send_signal(signal.SIGINT)  # it does not wait for its clients
            self.process.wait()

    def execute(self, statement):
        """The rows, if the statement gives any."""
        with psycopg.connect(self.url) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def load(self, name, frame):
        """Make a pandas frame a table, in place of any of that name. A missing cell is NULL."""
        table = sql.Identifier(name)
        columns = sql.SQL(", ").join(
            sql.SQL("{} {}").format(sql.Identifier(str(column)), sql.SQL(TYPES.get(dtype.kind, "text")))
            for column, dtype in frame.dtypes.items()
        )
        with psycopg.connect(self.url) as connection:
            connection.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
            connection.execute(sql.SQL("CREATE TABLE {} ({})").format(table, columns))
            with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
                for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
                    copy.write_row(row)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False


def _programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else absent("PostgreSQL is not installed")
