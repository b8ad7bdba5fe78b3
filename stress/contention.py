"""Writers and readers, all started at one instant on an index that does not exist yet."""

import random
import time
from typing import Any

from neardex import Index, warm_up
from stress.processes import finish, forking, start
from tests.writing import text


def spin_until(instant: float) -> None:
    # A barrier wakes its processes one by one, and so misses the races of opening.
    while time.monotonic() < instant:
        pass


def document(writer: int, number: int) -> tuple[str, str]:
    return f"{writer}-{number}", text((writer, number), 12)


def write(location: str, me: int, begin: float, end: float, acknowledged: Any) -> None:
    rng = random.Random(me)
    spin_until(begin)
    with Index(location) as index:
        while time.monotonic() < end or not acknowledged[me]:
            done, size = acknowledged[me], rng.choice([1] * 20 + [200])
            if size == 1:
                index.add(*document(me, done))
            else:
                index.add_many(document(me, done + i) for i in range(size))
            acknowledged[me] += size


def read(location: str, me: int, begin: float, end: float, acknowledged: Any, asked: Any) -> None:
    rng = random.Random(-me)
    spin_until(begin)
    with Index(location) as index:
        while time.monotonic() < end or not asked[me]:
            writer = rng.randrange(len(acknowledged))
            done = acknowledged[writer]
            for number in (done - 1, rng.randrange(done)) if done else ():
                id, body = document(writer, number)
                assert [match.id for match in index.query(body)] == [id]
                asked[me] += 1


def run(location: str, seconds: float, each: int = 8) -> dict[str, Any]:
    warm_up()
    acknowledged, asked = forking.RawArray("q", each), forking.RawArray("q", each)
    begin = time.monotonic() + 0.06 * each
    times = (begin, begin + seconds, acknowledged)
    processes = [start(write, location, me, *times) for me in range(each)]
    processes += [start(read, location, me, *times, asked) for me in range(each)]
    assert [finish(process, seconds + 60) for process in processes] == [0] * 2 * each
    with Index(location, read_only=True) as index:
        assert set(index) == {f"{me}-{n}" for me in range(each) for n in range(acknowledged[me])}
        assert index.check().problems == []
    return {"documents by each writer": list(acknowledged), "queries": sum(asked)}
