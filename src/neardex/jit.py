"""Compile plain functions over arrays with numba, when they are first called.

A *kernel* is such a function that Python code calls. A *helper* is one that kernels call.

Importing numba takes longer than most commands do, so it is not imported until a kernel is needed.
numba caches the compiled code on disk, and it is compiled again when one of its source files
changes. Those are the kernel's own file and each file from which helpers are imported by name, so a
kernel's constants must be in one of them too.

numba trusts its cache files. One that is cut short makes every run fail, and one with a changed
byte is run as machine code. So each gets a checksum when it is written, and is verified before use.
"""

import functools
import glob
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

# Short names for arrays, by the type of their elements.
U8 = NDArray[np.uint8]
U32 = NDArray[np.uint32]
U64 = NDArray[np.uint64]
I64 = NDArray[np.int64]
F64 = NDArray[np.float64]
# The types of a kernel's scalars. numba's arithmetic on them is not what numpy's annotations say.
u8: Any = np.uint8
u32: Any = np.uint32
u64: Any = np.uint64

_P = ParamSpec("_P")
_R = TypeVar("_R")

log = logging.getLogger("neardex.compile")
_compile_lock = threading.RLock()
_kernel_loaders: list[Callable[[], object]] = []
_helpers: list[Callable[..., Any]] = []
# The "numpy" error model leaves out the test for zero before each division. No kernel is called
# from C, so none needs a C wrapper.
_NUMBA_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # Make a fork wait until no thread is compiling. Otherwise the child would inherit numba's own
    # lock while it is held, and nothing would ever release it.
    os.register_at_fork(
        before=_compile_lock.acquire,
        after_in_parent=_compile_lock.release,
        after_in_child=_compile_lock.release,
    )


def helper(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function that kernels call. It is inlined into each of them."""
    _helpers.append(function)
    return function


def array_at(address: Any, shape: int | tuple[int, int], element: type) -> Any:
    """In a kernel, view the array at an address. Whoever gave the address must keep it alive.

    That lets one call work on any number of arrays, whose addresses it finds in a table.
    """
    raise TypeError("Only a kernel can call array_at.")


@functools.cache
def _register_helper(function: Callable[..., Any]) -> None:
    import numba.extending

    numba.extending.register_jitable(forceinline=True, **_NUMBA_OPTIONS)(function)


@functools.cache
def _register_array_at() -> None:
    import numba.extending

    @numba.extending.intrinsic  # type: ignore[untyped-decorator]
    def as_pointer(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return numba.types.voidptr(address), generate

    @numba.extending.overload(array_at, jit_options={"forceinline": True, "_nrt": True})
    def _(address, shape, element):  # type: ignore[no-untyped-def]
        return lambda address, shape, element: numba.carray(as_pointer(address), shape, element)


def kernel(
    *arguments: str, allocates: bool = True
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Make a decorator that compiles a function on its first call, to run without the GIL.

    Args:
        *arguments: The type of each of the function's parameters. `"int64"` is a scalar,
            `"uint32[]"` is a read-only array, and `"uint32[][]"` is one with two dimensions. A
            final `!`, as in `"uint32[]!"`, marks an array that the function writes to. Arrays must
            be C-contiguous. The kernel is compiled for these types only.
        allocates: Whether the function may create arrays. If not, numba's runtime is left out, and
            passing an array to a helper costs no atomic reference counting.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        compiled: Callable[_P, _R] | None = None

        def load() -> Callable[_P, _R]:
            nonlocal compiled
            with _compile_lock, _jit_enabled():
                compiled = compiled or _compile(function, arguments, allocates)
            # From now on the module's own name for the kernel leads straight to the compiled code.
            if function.__globals__.get(function.__name__) is call:
                function.__globals__[function.__name__] = compiled
            return compiled

        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return (compiled or load())(*args, **kwargs)

        _kernel_loaders.append(load)
        vars(call)["load"] = load
        return call

    return decorate


def bind(kernel: Callable[..., _R], *arguments: Any) -> Callable[[], _R]:
    """Return a call of a kernel with these arguments, which goes straight to the compiled code."""
    compiled = kernel.load() if hasattr(kernel, "load") else kernel
    return functools.partial(compiled, *arguments)


def load_all_kernels() -> None:
    """Compile, or load from the cache, each kernel of the modules that have been imported."""
    for load in _kernel_loaders:
        load()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Override `NUMBA_DISABLE_JIT` for the block, leaving it in force for the application's code.

    Kernels rely on numba's rules for integers. Run as plain Python, they would hash differently.
    """
    from numba import config

    was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        yield
    finally:
        config.DISABLE_JIT = was_disabled


def _new_dispatcher(function: Callable[..., Any], allocates: bool) -> Any:
    """Make numba's wrapper for a kernel, with a cache if there can be a sound one."""
    import numba

    decorate = numba.njit(nogil=True, _nrt=allocates, **_NUMBA_OPTIONS)
    dispatcher = decorate(function)
    try:
        _name_after_sources(function)
        dispatcher.enable_caching()
        _remove_damaged_files(dispatcher.stats.cache_path, function)
    except (RuntimeError, OSError):
        log.info("No folder is writable for compiled code. Set NUMBA_CACHE_DIR to keep it.")
        return decorate(function)
    return dispatcher


def _compile(
    function: Callable[_P, _R], arguments: tuple[str, ...], allocates: bool
) -> Callable[_P, _R]:
    """Compile a kernel for the given argument types, or load it from numba's cache."""
    import numba
    from numba.core import event

    class CompileLogger(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            log.info("Compiling %s for this machine; later runs reuse it.", function.__name__)

        def on_end(self, _: object) -> None:
            pass

    def parse_type(argument: str) -> Any:
        element = getattr(numba.types, argument.rstrip("[]!"))
        if dimensions := argument.count("[]"):
            return numba.types.Array(element, dimensions, "C", readonly=argument[-1] != "!")
        return element

    _register_array_at()
    for each in _helpers:
        _register_helper(each)
    dispatcher = _new_dispatcher(function, allocates)
    signature = tuple(map(parse_type, arguments))
    with event.install_listener("numba:compile", CompileLogger()):
        try:
            dispatcher.compile(signature)
        except OSError:
            # If only saving the cache failed, as on a full disk, the compiled code is still usable.
            if not dispatcher.signatures:
                raise
    if dispatcher.stats.cache_path and dispatcher.stats.cache_misses:
        _record_checksums(dispatcher.stats.cache_path, function)
    dispatcher.disable_compile()
    compiled: Callable[_P, _R] = dispatcher
    return compiled


def _name_after_sources(kernel: Callable[..., Any]) -> None:
    """Put a hash of the files of a kernel's imported helpers into the name of its cache files.

    numba takes that name from `__qualname__`, and itself watches only the kernel's own file.

    Raises:
        OSError: If one of the files cannot be read.
    """
    helper_ids, files, pending = set(map(id, _helpers)), set(), [kernel]
    while pending:
        function = pending.pop()
        if (file := function.__code__.co_filename) not in files:
            files.add(file)
            pending += [each for each in function.__globals__.values() if id(each) in helper_ids]
    if others := sorted(files - {kernel.__code__.co_filename}):
        digest = xxh3_64_hexdigest(b"".join(Path(file).read_bytes() for file in others))
        kernel.__qualname__ = f"{kernel.__name__}_{digest}"


def _remove_damaged_files(folder: str, function: Callable[..., Any]) -> None:
    """Delete each of a kernel's cache files that does not match its checksum, or has none.

    Raises:
        OSError: If such a file cannot be deleted.
    """
    for file in _cache_files(folder, function):
        with suppress(OSError):
            if _checksum_file(file).read_bytes() == _checksum(file):
                continue
        file.unlink(missing_ok=True)


def _record_checksums(folder: str, function: Callable[..., Any]) -> None:
    """Record the checksums of a kernel's cache files, just after numba has written them."""
    for file in _cache_files(folder, function):
        with suppress(OSError):  # Without a checksum, the next run compiles the kernel again.
            checksum, target = _checksum(file), _checksum_file(file)
            target.unlink(missing_ok=True)  # In a shared folder, it may be another user's.
            target.write_bytes(checksum)


def _cache_files(folder: str, function: Callable[..., Any]) -> list[Path]:
    code = function.__code__
    name = f"{Path(code.co_filename).stem}.{function.__qualname__}-{code.co_firstlineno}"
    return list(Path(folder).glob(f"{glob.escape(name)}.*.nb[ic]"))


def _checksum_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.sum")


def _checksum(file: Path) -> bytes:
    return xxh3_64_hexdigest(file.read_bytes()).encode()
