"""The commands. Each one checks its options, calls the library and prints.

The docstring of a command's function is the text of its `--help`, and its entry in
docs/commands.md. After changing one, run `python -m tools.make_command_reference`.
"""
