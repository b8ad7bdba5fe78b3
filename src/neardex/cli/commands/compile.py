"""The `compile` command."""

import neardex
from neardex.cli.terminal import terminal


def compile_kernels() -> None:
    """Compile neardex's inner loops now, instead of on first use.

    Run it while building a container image, as the user who will run neardex. The compiled code
    goes in NUMBA_CACHE_DIR if that is set, and otherwise beside the package or in the user's cache
    folder. It suits only processors of the same kind as this one.

    Examples:
        neardex compile
    """
    neardex.warm_up()
    terminal.info("Everything is compiled.")
