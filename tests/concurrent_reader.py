"""A thread that keeps reading while a stateful test writes."""

import threading
from concurrent.futures import ThreadPoolExecutor


class ConcurrentReader:
    """Checks that each answer of `read` is that of a state which was committed at the time.

    The test calls `committed` with the right answers after each of its steps. A step may commit at
    most once, so a read can have seen the states that were known when it began or ended, those in
    between, and the one of the step that was under way.
    """

    def __init__(self, reads, first_answers):
        self._states, self._seen, self._stop = [first_answers], [], threading.Event()
        self._threads = ThreadPoolExecutor(1)
        self._reading = self._threads.submit(self._read, reads)

    def _read(self, reads):
        while not self._stop.wait(0.002):
            for which, read in enumerate(reads):
                first = len(self._states) - 1
                answer = read()
                self._seen.append((which, answer, slice(first, len(self._states) + 1)))

    def committed(self, answers):
        self._states.append(answers)

    def finish(self):
        """Stop, check every answer, and return how many there were."""
        self._stop.set()
        self._threads.shutdown()
        self._reading.result()
        for which, answer, states in self._seen:
            assert answer in [answers[which] for answers in self._states[states]]
        return len(self._seen)
