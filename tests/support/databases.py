"""A PostgreSQL server on a scratch folder, and tables for it and for SQLite."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from support import need

PASSWORD = "hunter2-Zq"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_sqlite(path, **frames):
    with closing(sqlite3.connect(path)) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False, if_exists="replace")


class Postgres:
    def __init__(self, programs, port):
        self._programs = programs
        self.url = f"postgresql://reader@127.0.0.1:{port}/postgres"

    def url_with(self, password):
        return self.url.replace("reader@", f"reader:{password}@")

    def sql(self, statement, given=None):
        """Run a statement in psql, and return what it prints."""
        command = [self._programs / "psql", "-XAtqc", statement, self.url_with(PASSWORD)]
        return subprocess.check_output(command, input=given, text=True)

    def export(self, query, path):
        path.write_text(self.sql(f"copy ({query}) to stdout csv header"))
        return path


@contextmanager
def postgres_server():
    """Run a server on loopback, whose one user may do anything and needs `PASSWORD`."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    need(initdb, "PostgreSQL's server is not installed")
    programs = Path(initdb).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        login = ("--username=reader", "--pwfile=password", "--auth=scram-sha-256")
        run("initdb", *login, "--no-sync", "--no-locale", "--encoding=UTF8")
        port = free_port()
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        try:
            yield Postgres(programs, port)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
