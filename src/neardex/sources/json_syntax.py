"""The parser, limits and error messages that JSON Lines and JSON arrays share."""

import json
import re

from neardex.errors import LimitError
from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.text import MAX_RECORD_BYTES
from neardex.sources.types import FileReadError

# Written as \uXXXX escapes, a text takes up to three times its bytes.
MAX_JSON_BYTES = MAX_RECORD_BYTES + 2 * MAX_TEXT_BYTES
MAX_VALUES = 2_000_000
"""The most keys and values in one record. Parsed, each can take 30 times its size in the file."""

# Python's own parser takes what strict ones refuse and real files hold: NaN, lone surrogates,
# and raw tabs inside strings. NaN and Infinity become null, which metadata can store.
LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)

_TOKEN = re.compile(r'(?P<open>[\[{])|(?P<close>[\]}])|"(?:[^"\\]++|\\.)*+"?|[^\s",:\[\]{}]+')


def check_value_count(text: str, start: int, line: int) -> None:
    """Refuse the record at `start`, without parsing it, if it has too many keys and values."""
    depth = count = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "close":
            depth -= 1
        else:
            depth += token.lastgroup == "open"
            count += 1
        if depth <= 0:
            return
        if count > MAX_VALUES:
            reason = (
                f"the record has more than the limit of {MAX_VALUES:,} keys and values. If it"
                " wraps a list of records, pipe them in: jq -c '.KEY[]' FILE | neardex ..."
            )
            raise FileReadError(reason, line, LimitError)


def describe_syntax_error(error: Exception, columns_before: int = 0) -> str:
    """Describe a parser's error. `columns_before` is the column at which its input began."""
    if isinstance(error, json.JSONDecodeError):
        column = error.colno + (columns_before if error.lineno == 1 else 0)
        return f"not valid JSON ({error.msg.removesuffix(' at').lower()} at column {column})."
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply."
    return "the JSON holds a number with too many digits."
