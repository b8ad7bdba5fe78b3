"""A private PostgreSQL server on loopback, for the tests and the benchmarks."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "swordfish-42"


def find_programs() -> Path | None:
    """The folder that holds `initdb`. Debian keeps it off the PATH."""
    found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    """Use as a context manager. `url` names its one database.

    With `fsync=False` the server does not wait for the disk. Its commits still survive its own
    crash, though not the machine's.
    """

    def __init__(self, *, fsync: bool = True) -> None:
        programs = find_programs()
        if programs is None:
            raise FileNotFoundError("PostgreSQL's initdb was not found. Install postgresql.")
        self._programs = programs
        self._fsync = fsync
        self._folder = Path(tempfile.mkdtemp(prefix="neardex-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        self.port = free_port()
        self.url = f"postgresql://neardex:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "--log", "log", "-o", options)

    def stop(self) -> None:
        """Stop as a crash would, with no checkpoint and no goodbye to clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def __enter__(self) -> "PostgresServer":
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--username=neardex",
            "--auth=scram-sha-256", "--pwfile=password",
        )  # fmt: skip
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self._folder)
