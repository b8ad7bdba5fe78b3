"""A private Redis server on loopback, as durable as neardex: every write is synced."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from tools.postgres_server import free_port

PROGRAM = "redis-server"
_START_SECONDS = 10


@contextlib.contextmanager
def running(folder: Path) -> Iterator[int]:
    """Yields the port."""
    port, log = free_port(), folder / "redis.log"
    settings = {
        "bind": "127.0.0.1", "port": port, "dir": folder, "logfile": log,
        "appendonly": "yes", "appendfsync": "always",
        # Snapshots and rewrites run in the background, and would take a core from whoever is timed.
        "save": "", "auto-aof-rewrite-percentage": 0,
    }  # fmt: skip
    flags = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
    log.write_text("")
    with subprocess.Popen([PROGRAM, *flags]) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while "ready to accept connections" not in log.read_text().lower():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{PROGRAM} did not start:\n{log.read_text()}")
                time.sleep(0.02)
            yield port
        finally:
            server.kill()
