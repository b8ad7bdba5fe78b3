"""`Signature`: a MinHash signature that a caller gives in the place of a text."""

import dataclasses
import numbers
from collections.abc import Iterable, Iterator, Mapping, Set

from neardex import validation
from neardex.errors import InvalidValueError


@dataclasses.dataclass(frozen=True, init=False)
class Signature:
    """A text's MinHash signature, which may be added or searched for in the place of the text.

    It must have been made with the index's settings. `Index.sign` does that, and
    `Signature(minhash_signature(tokenize(text), 128))` suits an index with the default ones.

    Attributes:
        values: The signature's integers, each from 0 to 2**32 - 1.
        digest: A hash of the text's exact bytes, which `Index.sign` fills in. Without it, the
            index cannot tell whether a text is the very one that this signature was made from.
    """

    values: tuple[int, ...]
    digest: int | None = dataclasses.field(compare=False)

    def __init__(self, values: Iterable[int], digest: int | None = None) -> None:
        if isinstance(values, Set | Mapping):  # Their order is not the signature's.
            raise validation.wrong_type("A signature", "a sequence of ints", values)
        given = tuple(validation.iterable("A signature", values, "ints"))
        for kind in set(map(type, given)):
            if kind is bool or not issubclass(kind, numbers.Integral):
                wrong = next(value for value in given if type(value) is kind)
                raise validation.wrong_type("Each value of a signature", "an int", wrong)
        if not given or min(given) < 0 or max(given) >= 2**32:
            raise InvalidValueError("A signature is one or more ints from 0 to 2**32 - 1.")
        if digest is not None:
            digest = validation.integer("digest", digest, 0, 2**63 - 1)
        object.__setattr__(self, "values", tuple(map(int, given)))
        object.__setattr__(self, "digest", digest)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[int]:
        return iter(self.values)
