"""How many generated examples a property test tries."""

import os


def scaled(usual):
    """The usual number, multiplied by NEARDEX_EXAMPLES_FACTOR if that is set."""
    return usual * int(os.environ.get("NEARDEX_EXAMPLES_FACTOR", "1"))
