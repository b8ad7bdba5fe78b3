"""A `with` block whose cleanup not even Ctrl-C can skip.

An interrupt may land after `__enter__` has done its work, or before `__exit__` has begun. An
ordinary context manager would then leave a transaction open, with its lock, for as long as the
traceback lives, and later writes would join it and be lost with it.
"""

import abc
import functools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

_T = TypeVar("_T")
_V = TypeVar("_V")


class _Exit:
    """Gives `with` an `__exit__` that nothing else refers to, so that letting go of it is seen."""

    def __get__(self, scope: "Scope[Any] | None", kind: type) -> Callable[..., None]:
        if scope is None:
            return Scope._leave
        leave = functools.partial(scope._leave)
        scope._watch = weakref.ref(leave, scope._close)
        return leave


class Scope(abc.ABC, Generic[_T]):
    _watch: object = None
    _value: object = None

    @abc.abstractmethod
    def begin(self) -> _T: ...

    def complete(self) -> None:
        """The block ended well."""

    @abc.abstractmethod
    def close(self) -> None:
        """Undo what is not complete, and let go. It may be interrupted, and called again."""

    def yielding(self, value: _V) -> "Scope[_V]":
        """This scope, giving its block `value` in place of its own."""
        self._value = value
        return cast("Scope[_V]", self)

    def __enter__(self) -> _T:
        try:
            own = self.begin()
            return own if self._value is None else cast("_T", self._value)
        except BaseException:
            self._close()
            raise

    __exit__ = _Exit()

    def _leave(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.complete()
        finally:
            self._close()

    def _close(self, *_: object) -> None:
        self.close()
        self._watch = None
