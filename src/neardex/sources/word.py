"""The text of a Word document, in either the usual or the Strict form of docx."""

import posixpath
import re
import zipfile
from typing import Any
from urllib.parse import unquote

from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.extras import import_extra, translate_errors
from neardex.sources.html import decode_html, html_text
from neardex.sources.mail import mail_text
from neardex.sources.office import check_container
from neardex.sources.text import too_long_error
from neardex.sources.types import FileReadError
from neardex.sources.word_pictures import describe_unread_pictures

# Tags are matched in any namespace, because Strict files differ only in their namespaces.
_SEPARATORS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_TEXT_TAGS = [f"{{*}}{name}" for name in ("t", "altChunk", *_SEPARATORS)]
# These hold formatting, deleted and moved text, the second copy of a text box that is kept for
# old programs, and ruby readings.
_SKIPPED_TAGS = [f"{{*}}{name}" for name in ("pPr", "del", "moveFrom", "Fallback", "rt")]
# Character formatting is most of a typical file, and is quicker to cut out than to parse.
_CHARACTER_FORMATTING = re.compile(rb"<w:rPr>(?:<[^<>]*+(?<=/)>)*+</w:rPr>")


def word_text(content: Any) -> tuple[str, str | None]:
    """Return the text of the body, and a note on any pictures that may be pages of text.

    The text includes tables and text boxes, and reads as if tracked changes were accepted.
    """
    etree = import_extra("lxml.etree", "A docx file", "documents")
    with translate_errors("docx"):
        check_container(content, "docx")
        with zipfile.ZipFile(content) as archive:
            main_part = _related_part(archive, "", "Type", "/officeDocument")
            body = _parse_part(archive, main_part).find("{*}body")
            if body is None:
                raise FileReadError("is an Office file, but not a Word document.")
            etree.strip_elements(body, *_SKIPPED_TAGS)
            texts = []
            embedded_size = 0
            for _, element in etree.iterwalk(body, tag=_TEXT_TAGS):
                name = element.tag.rpartition("}")[2]
                if name == "t":
                    texts.append(element.text or "")
                elif name == "altChunk":
                    [id] = element.xpath("@*[local-name() = 'id']")
                    part = _related_part(archive, main_part, "Id", id)
                    # One part can be embedded many times, so the archive's size is no bound.
                    embedded_size += archive.getinfo(part).file_size
                    if embedded_size > MAX_TEXT_BYTES:
                        raise too_long_error("the embedded content", MAX_TEXT_BYTES)
                    texts.append(_embedded_text(archive, part) + "\n")
                else:
                    texts.append(_SEPARATORS[name])
        text = "".join(texts).strip()
        return text, describe_unread_pictures(body, text)


def _parse_part(archive: zipfile.ZipFile, part: str) -> Any:
    etree = import_extra("lxml.etree", "A docx file", "documents")
    parser = etree.XMLParser(resolve_entities=False, remove_blank_text=True, collect_ids=False)
    root = etree.fromstring(_CHARACTER_FORMATTING.sub(b"", archive.read(part)), parser)
    if root.getroottree().docinfo.doctype:
        raise FileReadError("has an XML document type declaration, which docx does not allow.")
    return root


def _related_part(archive: zipfile.ZipFile, source: str, attribute: str, value: str) -> str:
    """Follow the relationship of the part `source` whose Id is `value` or whose Type ends in it."""
    folder, name = posixpath.split(source)
    for link in _parse_part(archive, posixpath.join(folder, "_rels", f"{name}.rels")):
        found = link.get(attribute, "")
        if found == value or (attribute == "Type" and found.endswith(value)):
            if link.get("TargetMode") == "External":
                raise FileReadError("takes some of its text from another file, which is not read.")
            target = posixpath.join("/", folder, unquote(link.get("Target")))
            return posixpath.normpath(target).lstrip("/")
    raise ValueError("a part of the document is missing")


def _embedded_text(archive: zipfile.ZipFile, part: str) -> str:
    """Read content that a program embedded in another format, for Word to convert on opening."""
    suffix = posixpath.splitext(part)[1].lower()
    if suffix in (".html", ".htm", ".xhtml"):
        return html_text(decode_html(archive.read(part)), ":root")
    if suffix in (".mht", ".mhtml"):
        return mail_text(archive.read(part))[0]
    raise FileReadError(
        f"some of its text is in an embedded file ({part}) of a type that is not read."
        " Open the document in Word and save it again."
    )
