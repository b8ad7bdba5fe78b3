"""The subject and body of an e-mail message."""

import codecs
import email
import email.policy
from collections.abc import Iterator
from typing import Any

from neardex.sources.extras import translate_errors
from neardex.sources.fields import format_names
from neardex.sources.html import decode_html, html_text
from neardex.sources.text import describe_decode_error
from neardex.sources.types import FileReadError

_BODY_TYPES = ("text/plain", "text/html")


def mail_text(data: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """Return a message's subject and body, and a note that names any attachments.

    `encoding` is used for the parts that declare no charset.
    """
    texts, attachments = [], []
    with translate_errors("an e-mail message"):
        data = data.removeprefix(codecs.BOM_UTF8).lstrip()
        message = email.message_from_bytes(data, policy=email.policy.default)
        if not message.keys():
            raise FileReadError("is not an e-mail message, because it starts with no header.")
        for part in _parts(message):
            if isinstance(part, str):
                texts.append(part)
            elif part.get_content_type() in _BODY_TYPES and not part.is_attachment():
                texts.append(_body_text(part, encoding))
            else:
                attachments.append(part.get_filename() or part.get_content_type())
        subject = str(message.get("subject", "")).strip()
    if attachments and not any(texts):
        raise FileReadError(
            f"the message has no text, only attachments ({format_names(attachments)})."
        )
    note = f"attachments are not read ({format_names(attachments)})." if attachments else None
    return "\n".join(filter(None, [subject, *texts])), note


def _parts(part: Any) -> Iterator[Any]:
    """Yield the parts that a mail program would show, and the subjects of forwarded messages."""
    kind = part.get_content_type()
    if not part.is_multipart():
        yield part
    elif kind == "multipart/signed":
        yield from _parts(part.get_payload(0))
    elif kind in ("multipart/alternative", "multipart/related"):
        # HTML is preferred, because the plain form may only say "View this in your browser".
        body = part.get_body(("html", "plain"))
        branches = [child for child in part.get_payload() if body in child.walk()]
        for child in branches or part.get_payload():
            yield from _parts(child)
    else:
        for child in part.get_payload():
            if kind == "message/rfc822":
                yield str(child.get("subject", "")).strip()
            yield from _parts(child)


def _body_text(part: Any, encoding: str | None) -> str:
    # The library's get_content() would silently replace the bytes that it cannot decode.
    data: bytes = part.get_payload(decode=True)
    declared = part.get_content_charset("us-ascii")  # The standard's default is ASCII.
    charset = encoding if declared == "us-ascii" else declared
    try:
        if part.get_content_type() == "text/html":
            return html_text(data.decode(charset) if charset else decode_html(data), ":root")
        return data.decode(charset or "utf-8").replace("\r\n", "\n").strip()
    except (UnicodeError, LookupError) as error:
        if isinstance(error, UnicodeError) and declared == "us-ascii":
            raise FileReadError(describe_decode_error(error, charset or "UTF-8")) from None
        raise FileReadError(
            f'the message cannot be decoded as "{declared}", the charset that it declares.'
        ) from None
