"""The arguments and options that several commands share.

A single option is an `Annotated` type. A group of options is a dataclass, which
`neardex.cli.app.wrap_command` expands into one option for each field.
"""
