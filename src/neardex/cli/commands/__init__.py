"""One module for each command. A command checks its options, calls the library and prints.

The docstring of a command's function is the text of its `--help`.
"""
