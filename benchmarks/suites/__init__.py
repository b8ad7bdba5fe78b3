"""One module per suite, each with `add_arguments(parser)` and `run(options, scratch)`."""
