"""The `neardex` command.

Help and completion must be quick, so no module here imports numpy, SQLAlchemy or rich until a
command needs them.
"""

from neardex.cli.process import main

__all__ = ["main"]
