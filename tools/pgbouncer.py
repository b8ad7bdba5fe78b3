"""A private PgBouncer in transaction mode on loopback, in front of a `PostgresServer`."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tools.postgres_server import PASSWORD, PostgresServer, free_port


def find_program() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def wait_for_port(port: int, process: subprocess.Popen[bytes]) -> None:
    """Return once the process listens on this port of the loopback address."""
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args!r} ended with the code {process.returncode}.")


class PgBouncer:
    """Use as a context manager. `url` names the server's database, as reached through it."""

    def __init__(self, server: PostgresServer) -> None:
        self._server = server
        self.port = free_port()
        self.url = server.url.replace(f":{server.port}/", f":{self.port}/")

    def __enter__(self) -> "PgBouncer":
        program = find_program()
        if program is None:
            raise FileNotFoundError("pgbouncer was not found. Install pgbouncer.")
        self._folder = Path(tempfile.mkdtemp(prefix="neardex-pgbouncer-"))
        (self._folder / "users").write_text(f'"neardex" "{PASSWORD}"\n')
        # With round robin, a client's next transaction goes to another server connection.
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = plain\nauth_file = users\nlogfile = log\n"
            "pool_mode = transaction\nserver_round_robin = 1\nmax_client_conn = 500\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(self._folder, user)
        self._process = subprocess.Popen(
            [program, "--quiet", "pgbouncer.ini"], cwd=self._folder, user=user
        )
        wait_for_port(self.port, self._process)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
