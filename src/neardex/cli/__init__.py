"""The `neardex` command.

`app.py` lists the commands, which are in `commands/`. The options that they share are in
`options.py`. Documents come in through `reader.py`, results go out through `output.py`, and
messages and progress go through `terminal.py`.

Help and shell completion must start quickly, so numpy, SQLAlchemy and rich are imported only inside
the functions that need them.
"""

from neardex.cli.process import main

__all__ = ["main"]
