"""The work of the `dedup` command. Start at `run.py`."""
