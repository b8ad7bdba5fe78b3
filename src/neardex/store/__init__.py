"""The tables of an index: reading them, writing them, and caching what they hold."""
