"""Every error that neardex raises."""


class NeardexError(Exception):
    """The base of all neardex errors.

    Attributes:
        position: In a bulk call, where the item that caused the error stands in the stream,
            counting from 0. Otherwise None.
        committed: In a bulk write, how many of the stream's documents are safely stored.
            Otherwise None.
        results: From `add_many_if_new` and `assign_many`, the results for the documents before
            the error. Otherwise None.
    """

    position: int | None = None
    committed: int | None = None
    results: list[object] | None = None

    def __str__(self) -> str:
        message = super().__str__()
        if self.position is not None:
            message = f"Item {self.position + 1:,}: {message}"
        if self.committed is not None:
            message = f"{message} {committed_sentence(self.committed)}"
        return message


def committed_sentence(count: int) -> str:
    return f"{count:,} {'document was' if count == 1 else 'documents were'} committed before this."


class InvalidValueError(NeardexError, ValueError):
    """An argument has a value that cannot be used."""


class InvalidTypeError(NeardexError, TypeError):
    """An argument has the wrong type."""


class LimitError(InvalidValueError):
    """An input is larger than one of the documented limits allows."""


class SettingsError(InvalidValueError):
    """The index's stored settings conflict with what was asked for."""


class DuplicateIdError(InvalidValueError):
    """The id is already stored, with another text or other metadata."""


class UnknownIdError(NeardexError, KeyError, ValueError):
    """No document has this id."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.


class SourceError(InvalidValueError):
    """An input file, or one record in it, cannot be read."""


class MissingExtraError(NeardexError, ImportError):
    """A feature needs an optional dependency that is not installed."""

    @classmethod
    def naming(cls, purpose: str, extra: str) -> "MissingExtraError":
        """Make the error that tells the user what to install.

        Args:
            purpose: What the user tried to do, as the subject of a sentence.
            extra: The name of the extra that it needs.

        Returns:
            The error, ready to raise.
        """
        return cls(
            f"{purpose} needs the '{extra}' extra. Install it with: pip install 'neardex[{extra}]'"
            f" (in a clone: pip install '.[{extra}]')"
        )


class StorageError(NeardexError):
    """The database could not do what was asked."""


class IndexNotFoundError(StorageError, FileNotFoundError):
    """There is no index at the location."""


class NotAnIndexError(StorageError):
    """The location holds something else, or an index from a newer release."""


class DamagedIndexError(StorageError):
    """Stored data is truncated or altered."""

    @property
    def fault(self) -> str:
        """The message, without the advice that is added to it."""
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{super().__str__()} Run `neardex check` to see what can be done."


class ReadOnlyError(StorageError):
    """A write was asked of an index that cannot be written."""


class LockTimeoutError(StorageError, TimeoutError):
    """A wait for a lock or for a free connection timed out. The message says what held it."""


class TransactionConflictError(StorageError):
    """The application's transaction clashed with another one. Roll it back, and run it again."""


class DiskFullError(StorageError):
    """The database could not grow."""


class ConnectionLostError(StorageError, ConnectionError):
    """The database server cannot be reached. The next call connects again."""


class ForkError(StorageError):
    """This process was forked at a moment that makes the index unsafe to use in it."""
