"""A context manager whose cleanup runs even if Ctrl-C arrives at the worst moment.

An interrupt can arrive just after `__enter__` has returned, or just before `__exit__` is called.
An ordinary context manager would then leave its transaction open, and its lock held, for as long
as the traceback is alive, which in a notebook can be hours.

Python looks up `__exit__` when a `with` statement begins, and drops its reference when the
statement ends in any way. So we hand out an `__exit__` that nothing else refers to, and clean up
when a weak reference to it dies.
"""

import abc
import functools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class _WatchedExit:
    def __get__(self, scope: "Scope[Any] | None", owner: type) -> Callable[..., None]:
        if scope is None:
            return Scope._exit
        exit = functools.partial(scope._exit)
        if not scope._entered:  # A later lookup, such as `hasattr`, is not the `with` statement's.
            scope._exit_reference = weakref.ref(exit, scope._close)
        return exit


class Scope(abc.ABC, Generic[_T]):
    """The base class of the context managers that hold a connection or a transaction."""

    _entered = False
    _exit_reference: object = None

    @abc.abstractmethod
    def begin(self) -> _T:
        """Acquire what the block needs, and return it."""

    def complete(self) -> None:
        """Commit the block's work. This is called only if the block raised nothing."""

    @abc.abstractmethod
    def close(self) -> None:
        """Undo whatever was not committed, and release everything.

        This may be called at any point during `begin`, and again after being interrupted.
        """

    def __enter__(self) -> _T:
        try:
            self._entered = True
            return self.begin()
        except BaseException:
            self._close()
            raise

    __exit__ = _WatchedExit()

    def _exit(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self.complete()
        finally:
            self._close()

    def _close(self, *_: object) -> None:
        self.close()
        self._exit_reference, self._entered = None, False
