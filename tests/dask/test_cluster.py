import socket
import subprocess
import sys

import pytest

import neardex.dask
from neardex import Index, InvalidTypeError, InvalidValueError, Settings
from neardex.dask import ClusterError
from neardex.dask.corpus import WorkerSigner


def test_connect_gives_a_working_client_and_closes_it(cluster):
    with neardex.dask.connect(cluster.scheduler_address) as client, Index(":memory:") as index:
        assert neardex.dask.add(index, [("a", "some text")], client=client).added == 1
    assert client.status == "closed"


def test_unreachable_scheduler_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ClusterError, match=address), neardex.dask.connect(address, timeout=0.2):
            pass


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "carrier-pigeon://127.0.0.1:1"])
def test_malformed_address_is_refused(address):
    with pytest.raises(InvalidValueError, match="HOST:8786"), neardex.dask.connect(address):
        pass


def test_missing_extra_says_how_to_install_it():
    program = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\nimport neardex.dask"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "MissingExtraError" in ended.stderr
    assert "pip install 'neardex[dask]'" in ended.stderr


def test_call_with_no_client_says_to_create_one():
    with pytest.raises(InvalidValueError, match="no Dask client"):
        neardex.dask.dedup_stream([])


def test_wrong_arguments_fail_before_any_work(bag):
    with pytest.raises(InvalidTypeError, match="from_sequence"):
        neardex.dask.dedup([("a", "text")])
    with pytest.raises(InvalidTypeError, match="Did you mean threshold"):
        neardex.dask.pairs(bag([]), treshold=0.5)
    with pytest.raises(InvalidTypeError, match="an open Index"):
        neardex.dask.add("news.db", bag([]))


def test_losing_the_scheduler_is_our_error_and_says_what_was_committed(client):
    def feed():
        yield from [("a", "one"), neardex.FLUSH]
        client.close()
        yield "b", "two"

    with Index(":memory:") as index, pytest.raises(ClusterError, match="1 document was committed"):
        neardex.dask.add(index, feed())


def test_worker_with_another_version_is_refused_at_the_call(client, bag):
    def set_version(version):
        import neardex.dask

        neardex.__version__ = version

    client.run(set_version, "0.0.0")
    try:
        with pytest.raises(ClusterError, match=r"A worker has neardex 0\.0\.0"):
            neardex.dask.pairs(bag([]))
    finally:
        client.run(set_version, neardex.__version__)


def test_worker_that_joins_later_with_another_version_signs_nothing(client):
    signer = WorkerSigner(Settings.from_options({}), client_version="0.0.0")
    with pytest.raises(ClusterError, match=r"the client has 0\.0\.0"):
        client.submit(signer.sign, []).result()
