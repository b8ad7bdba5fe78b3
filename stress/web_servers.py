"""`web_app` under uWSGI and gunicorn, with four workers, on loopback."""

import contextlib
import http.client
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neardex import Index
from tools.pgbouncer import wait_for_port
from tools.postgres_server import free_port

WORKERS = 4
SERVERS = {
    "pyuwsgi": [
        "-c", "import pyuwsgi, sys; pyuwsgi.run(sys.argv[1:])", "--master", "--need-app",
        "--disable-logging", f"--processes={WORKERS}", "--module=stress.web_app",
        "--http-socket={address}",
    ],
    "gunicorn": [
        "-m", "gunicorn", "--preload", f"--workers={WORKERS}", "--bind={address}", "stress.web_app",
    ],
}  # fmt: skip


def run(server: str, location: str, requests: int) -> dict[str, int]:
    """Send requests until every worker has answered, kill the server, and check the index."""
    port = free_port()
    arguments = [each.format(address=f"127.0.0.1:{port}") for each in SERVERS[server]]
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "INDEX_LOCATION": location},
        start_new_session=True,
    )

    def ask(id: int) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as web:
            web.request("GET", f"/{id}")
            response = web.getresponse()
            assert response.status == 200
            return response.read()

    sent, workers = 0, set()
    try:
        wait_for_port(port, process)
        with ThreadPoolExecutor(8) as clients:
            while len(workers) < WORKERS and sent < 20 * requests:
                workers.update(clients.map(ask, range(sent, sent + requests)))
                sent += requests
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    with Index(location) as index:
        assert set(index) == {"master", *map(str, range(sent))}
        assert index.check().problems == []
    return {"requests": sent, "workers": len(workers)}
