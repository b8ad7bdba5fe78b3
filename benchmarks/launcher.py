"""Run a command, and write its seconds and peak memory to a file: `launcher.py FILE COMMAND...`

A process's reported peak starts at its parent's size, and a benchmark that holds a corpus is large.
This small process stands between them.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    with open(report, "w") as file:
        print(time.perf_counter() - start, usage.ru_maxrss, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))
