"""A real PostgreSQL on loopback, for as long as a test needs it."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from itertools import count
from pathlib import Path

import pytest


class Postgres:
    password = "s3cret-krill"

    def __init__(self, programs, folder):
        self._programs, self._data, self._numbers = programs, folder / "data", count()
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        self._run(
            "initdb",
            *("--username=curator", f"--pwfile={folder / 'password'}", "--auth=password"),
            *("--encoding=UTF8", "--locale=C", "--no-sync"),
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def url(self, database):
        return f"postgresql://curator:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty one."""
        name = f"whales{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F"
        self._run("pg_ctl", "start", "--wait", "--log", self._data / "log", "-o", options)

    def stop(self):
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def _run(self, program, *arguments):
        subprocess.run(
            [self._programs / program, *arguments, "-D", self._data],
            user=self._user,
            cwd=self._data.parent,
            stdout=subprocess.DEVNULL,
            check=True,
            timeout=120,
        )


@contextmanager
def running_postgres():
    pytest.importorskip("psycopg")
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    # Not under tmp_path, which no other user may enter.
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(found).resolve().parent, Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
