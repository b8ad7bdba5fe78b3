"""Turns plain functions over arrays into numba kernels, on their first call.

Importing numba takes longer than most commands run, so nothing here touches it until a kernel is
needed. numba's cache is keyed on one source file: a kernel, its helpers and its constants must
share a module, or a change to one of them would go unnoticed.
"""

import functools
import logging
import os
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

U8 = NDArray[np.uint8]
U32 = NDArray[np.uint32]
U64 = NDArray[np.uint64]
I64 = NDArray[np.int64]
F64 = NDArray[np.float64]

_P = ParamSpec("_P")
_R = TypeVar("_R")

log = logging.getLogger("neardex.compile")
_compiling = threading.RLock()
_unregistered: list[Callable[..., Any]] = []
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit numba's own lock, held for ever.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def helper(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function that kernels in the same module call."""
    _unregistered.append(function)
    return function


def kernel(*arguments: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Compile the function for one signature, to run without the GIL.

    Each argument is a scalar type (`"int64"`) or a C-contiguous array (`"uint32[][]"`), which is
    read-only unless it ends in `!`.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        compiled: Callable[_P, _R] | None = None

        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            nonlocal compiled
            if compiled is None:
                with _compiling:
                    compiled = compiled or _compile(function, arguments)
            return compiled(*args, **kwargs)

        return call

    return decorate


def _compile(function: Callable[_P, _R], arguments: tuple[str, ...]) -> Callable[_P, _R]:
    import numba
    import numba.extending
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            log.info("Compiling %s for this machine; later runs reuse it.", function.__name__)

        def on_end(self, _: object) -> None:
            pass

    def parse(argument: str) -> Any:
        element = getattr(numba.types, argument.rstrip("[]!"))
        if dimensions := argument.count("[]"):
            return numba.types.Array(element, dimensions, "C", readonly=argument[-1] != "!")
        return element

    while _unregistered:
        numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        log.info("No folder is writable for compiled code. Set NUMBA_CACHE_DIR to keep it.")
    signature = tuple(map(parse, arguments))
    with event.install_listener("numba:compile", Announcer()):
        try:
            dispatcher.compile(signature)
        except OSError:
            # The cache could not be saved (a full disk); the compiled code is good all the same.
            if not dispatcher.signatures:
                raise
    dispatcher.disable_compile()
    compiled: Callable[_P, _R] = dispatcher
    return compiled
