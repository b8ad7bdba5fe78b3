"""`kill -9` at random moments of adding, flushing, merge, compacting and rebuilding."""

import contextlib
import random
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neardex import Index, warm_up
from neardex.store import segments, writer
from stress.processes import finish, forking, start
from tests.writing import shrink_segments, text

SETTINGS = {"store_text": True, "passages": True}
PHASES = ["opening", "adding", "flushing", "merging segments", "merging indexes"]
PHASES += ["compacting", "rebuilding", "closing"]
TOTAL, DONATED = 60, 20


def document(number: int) -> tuple[str, str, dict[str, int]]:
    return str(number), text(number, 14), {"number": number}


def job(path: Path, donor: Path, progress: Any) -> None:
    """`progress` holds the documents acknowledged, which are numbered from 0, and the phase."""

    def during(phase: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any, **options: Any) -> Any:
            before, progress[1] = progress[1], PHASES.index(phase)
            result = work(*arguments, **options)
            progress[1] = before
            return result

        return watched

    shrink_segments()
    segments.STEP_POSTINGS = 400
    writer.write_pending_segments = during("flushing", writer.write_pending_segments)
    segments._merge_step = during("merging segments", segments._merge_step)
    with Index(path, **SETTINGS) as index:
        progress[1] = PHASES.index("adding")
        while (done := progress[0]) < TOTAL - DONATED:
            if done % 10 < 6:
                index.add(*document(done))
                progress[0] += 1
            else:
                index.add_many(map(document, range(done, done + 4)))
                progress[0] += 4
        if index.settings.k == 3:
            during("merging indexes", index.merge)(donor)
        progress[0] = TOTAL
        during("compacting", index.compact)()
        during("rebuilding", index.rebuild)(threshold=0.5)
        during("rebuilding", index.rebuild)(k=2)
        progress[1] = PHASES.index("closing")


def verify(path: Path, acknowledged: int) -> None:
    with Index(path, **SETTINGS) as index:
        assert index.check().problems == []
        stored = list(index.documents())
        assert len(index) == len(stored) >= acknowledged
        assert len(stored) <= TOTAL - DONATED or len(stored) == TOTAL, "half of a merge"
        for number, each in enumerate(stored):
            assert (each.id, each.text, each.metadata) == document(number)
            assert index.query(each.text)[0][:2] == (each.id, 1.0)
            assert index.find_passages(each.text)[0].id == each.id


def run(folder: Path, kills: int, seed: int = 0) -> Counter[str]:
    """Returns how many kills fell in each phase. Raises if anything was lost."""
    warm_up()
    rng, phases, donor = random.Random(seed), Counter[str](), folder / "donor.db"
    with Index(donor, **SETTINGS) as index:
        index.add_many(map(document, range(TOTAL - DONATED, TOTAL)))
    began = time.monotonic()
    assert finish(start(job, folder / "timed.db", donor, [0, 0])) == 0
    duration, path = time.monotonic() - began, folder / "killed.db"

    while phases.total() < kills:
        for leftover in folder.glob("killed.db*"):
            leftover.unlink()
        progress = forking.RawArray("i", 2)
        process = start(job, path, donor, progress)
        time.sleep(rng.uniform(0, duration))
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        if finish(process) == 0:
            duration *= 0.95  # It was done before the kill came.
            continue
        assert process.exitcode == -9
        phases[PHASES[progress[1]]] += 1
        verify(path, progress[0])
        assert finish(start(job, path, donor, [0, 0])) == 0
        verify(path, TOTAL)
    return phases
