"""Small functions that turn values into text that is readable and safe to print."""

import re
from collections.abc import Iterable

# Control characters, line separators, marks that change the direction of text, and lone surrogates.
UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BEFORE_URL_PASSWORD = r"(:/+[^:/@\s]*:)"  # The "://user:" part of a URL.
_PASSWORD_PARAMETER = re.compile(r"(password=)[^&\s]+", re.IGNORECASE)


def escape_controls(text: str, keep: str = "") -> str:
    """Replace each character that a terminal would act on with an escape, such as `\\x1b`.

    The characters in `keep` are left as they are.
    """
    return UNSAFE_CHARACTER.sub(
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text
    )


def hide_passwords(message: str, arguments: Iterable[str] = ()) -> str:
    """Replace the password of any URL in `message` with `***`.

    A password that contains a space cannot be recognised from the message alone. To hide those
    too, pass the command-line `arguments` that the URL may have come from.
    """
    for argument in arguments:
        if found := re.search(rf"{_BEFORE_URL_PASSWORD}(.+)@", argument, re.DOTALL):
            password = found[2]
            for spelling in (password, repr(password)[1:-1]):
                message = message.replace(f":{spelling}@", ":***@")
    message = re.sub(rf"{_BEFORE_URL_PASSWORD}\S+@", r"\1***@", message)
    return _PASSWORD_PARAMETER.sub(r"\1***", message)


def format_fields(names: Iterable[str]) -> str:
    """Join the quoted names of some fields, as in `"title" and "body"`."""
    return " and ".join(names)


def format_size(byte_count: float) -> str:
    """Write a number of bytes with a suitable unit, as in "1.2 MB"."""
    from rich.filesize import decimal

    return decimal(round(byte_count))
