"""Word documents and Excel workbooks, which are zip archives of XML parts.

The XML is read directly. python-docx refuses a file that was saved as Strict Open XML, and openpyxl
finds no sheet in one. openpyxl also refuses some styles, and turns a number that no date can have
into "#VALUE!". Tags are matched in any namespace, which is all that sets Strict files apart.
"""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, compress
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZipFile

from neardex.errors import LimitError, SourceError
from neardex.limits import MAX_TEXT_BYTES
from neardex.outputs import naming_temporary_folder
from neardex.plurals import format_count
from neardex.sources import documents, errors
from neardex.sources.errors import NoSuchFieldError, format_names, import_extra
from neardex.sources.fields import text_rank
from neardex.sources.options import ReadOptions
from neardex.sources.records import FileLayout, Origin, ReaderItem, Unread, build_chunks
from neardex.sources.tables import SAMPLE_ROWS, find_header, with_columns

# Real documents shrink to about a tenth. One built to exhaust memory shrinks to a thousandth.
_MOST_INFLATION = 100
_SEPARATORS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_TEXT_TAGS = [f"{{*}}{name}" for name in ("t", "altChunk", *_SEPARATORS)]
# These hold formatting, deleted and moved text, the second copy of a text box that is kept for
# old programs, and ruby readings.
_SKIPPED_TAGS = [f"{{*}}{name}" for name in ("pPr", "del", "moveFrom", "Fallback", "rt")]
# Character formatting is most of a typical file, and is quicker to cut out than to parse.
_CHARACTER_FORMATTING = re.compile(rb"<w:rPr>(?:<[^<>]*+(?<=/)>)*+</w:rPr>")
# A Word file does not record its pages, so pictures are judged by their size in centimetres.
_MIN_LARGE_AREA, _MIN_PAGE_HEIGHT, _DRAWING_UNITS_PER_CM = 100, 19, 360_000
_CM_PER_STYLE_UNIT = {"cm": 1, "mm": 0.1, "in": 2.54, "pt": 2.54 / 72, "px": 2.54 / 96}
_STYLE_LENGTH = re.compile(r"(?:^|;)\s*(width|height):\s*(\d*\.?\d+)(cm|mm|in|pt|px)")
# A workbook spells a control character as _x000D_, and so must escape an underscore in such a text.
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x00[0-9A-Fa-f]{2}_)")
_CHUNK_ROWS, _MAX_SPARSE_CELLS = 512, 2**23

_Sheet = dict[int, dict[int, tuple[Any, str]]]
"""The value and the number format of each cell, by its row from 1 and its column from 0."""


@contextmanager
def _open_archive(content: Any, kind: str) -> Iterator[tuple[ZipFile, str]]:
    """Give the archive and its main part, unless it is encrypted or unpacks to an absurd size."""
    if content.read(4) == b"\xd0\xcf\x11\xe0":
        raise SourceError(
            f"has a password, or is in the old Office format. Save it as {kind} with no password."
        )
    with errors.translate_errors(kind), ZipFile(content) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > max(MAX_TEXT_BYTES, _MOST_INFLATION * content.seek(0, 2)):
            reason = f"unpacks to {size // 2**20:,} MiB, over {_MOST_INFLATION} times its size."
            raise LimitError(reason)
        yield archive, _related(archive, "")["officeDocument"]


def _related(archive: ZipFile, part: str) -> dict[str, str]:
    """Return the parts in the archive that one part refers to, both by id and by kind."""
    folder, name = posixpath.split(part)
    links, found = posixpath.join(folder, "_rels", f"{name}.rels"), {}
    for link in ElementTree.fromstring(archive.read(links)) if links in archive.NameToInfo else ():
        path = posixpath.normpath(posixpath.join("/", folder, unquote(link.attrib["Target"])))[1:]
        if link.get("TargetMode") != "External" and path in archive.NameToInfo:
            found[link.attrib["Id"]] = found[posixpath.basename(link.attrib["Type"])] = path
    return found


def _link_id(element: Any) -> str:
    return next(str(value) for name, value in element.attrib.items() if name.endswith("}id"))


def read_word(content: Any) -> documents.Extract:
    """Return the body and its notes, as if tracked changes were accepted."""
    etree = import_extra("lxml.etree", "A docx file", "documents")
    parser = etree.XMLParser(resolve_entities=False, remove_blank_text=True, collect_ids=False)
    texts, embedded_size = [], 0
    pictures: list[tuple[float, float, bool]] = []
    with _open_archive(content, "docx") as (archive, main):
        related = _related(archive, main)
        for part in filter(None, [main, related.get("footnotes"), related.get("endnotes")]):
            root = etree.fromstring(_CHARACTER_FORMATTING.sub(b"", archive.read(part)), parser)
            if root.getroottree().docinfo.doctype:
                raise SourceError("has an XML document type declaration, which docx forbids.")
            if part == main and root.find("{*}body") is None:
                raise SourceError("is an Office file, but not a Word document.")
            etree.strip_elements(root, *_SKIPPED_TAGS)
            pictures += _pictures(root)
            for _, element in etree.iterwalk(root, tag=_TEXT_TAGS):
                name = element.tag.rpartition("}")[2]
                if name != "altChunk":
                    texts.append(_SEPARATORS.get(name) or element.text or "")
                elif embedded := related.get(_link_id(element)):
                    # One part can be embedded many times, so the archive's size is no bound.
                    embedded_size += archive.getinfo(embedded).file_size
                    if embedded_size > MAX_TEXT_BYTES:
                        raise errors.too_long_error("the embedded content", MAX_TEXT_BYTES)
                    texts.append(_embedded_text(archive, embedded) + "\n")
                else:
                    raise SourceError("takes some text from another file, which is not read.")
            texts.append("\n")
    text = "".join(texts).strip()
    large = [picture for picture in pictures if picture[0] * picture[1] >= _MIN_LARGE_AREA]
    if large and sum(map(str.isalpha, text)) > documents.MAX_STAMP_LETTERS * len(large):
        large = [each for each in large if each[1] >= _MIN_PAGE_HEIGHT and not each[2]]
    note = f"has {format_count(len(large), 'large picture')}, and text in pictures is not read."
    note += " Save it as PDF, and add a text layer with an OCR program, such as ocrmypdf."
    return documents.Extract(text, note if large else None)


def _embedded_text(archive: ZipFile, part: str) -> str:
    """Read content that a program embedded in another format, for Word to convert on opening."""
    if part.lower().endswith((".html", ".htm", ".xhtml")):
        return documents.html_text(documents.decode_html(archive.read(part), None), ":root")
    if part.lower().endswith((".mht", ".mhtml")):
        return documents.read_mail(archive.read(part), None).text
    raise SourceError(
        f"some of its text is in an embedded file ({part}) of a type that is not read."
        " Open the document in Word and save it again."
    )


def _pictures(root: Any) -> Iterator[tuple[float, float, bool]]:
    """Yield the width and the height of each picture, and whether it lies behind the text."""
    for drawing in root.iter("{*}inline", "{*}anchor"):
        extent = drawing.find("{*}extent")
        # Charts and text boxes are drawings too, but only a picture has a "blip".
        if extent is not None and drawing.find(".//{*}blip") is not None:
            width, height = (float(extent.get(n, 0)) / _DRAWING_UNITS_PER_CM for n in ("cx", "cy"))
            yield width, height, drawing.get("behindDoc") in ("1", "true")
    # A document that began as a .doc file gives the size of each picture as a CSS style.
    for style in (image.getparent().get("style", "") for image in root.iter("{*}imagedata")):
        lengths = _STYLE_LENGTH.findall(style)
        size = {name: float(number) * _CM_PER_STYLE_UNIT[unit] for name, number, unit in lengths}
        yield size.get("width", 0), size.get("height", 0), "z-index:-" in style


def read_xlsx(content: Any, file: str, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield the documents of one sheet, and name the other sheets that hold anything."""
    with _open_archive(content, "xlsx") as (archive, main):
        sheets = _read_sheets(archive, main, options.sheet)
    if not sheets:
        return
    # The sheet to read is the first with the most usual name for the text.
    ranks = {}
    for title, rows in sheets.items():
        with suppress(SourceError):
            ranks[title] = text_rank(_sheet_header(rows, options)[1], options)
    title = min(sheets, key=lambda title: (ranks.get(title) is None, ranks.get(title)))
    rows = sheets.pop(title)
    used = sorted(set(chain.from_iterable(rows.values())))
    if len(rows) * len(used) > max(_MAX_SPARSE_CELLS, 20 * sum(map(len, rows.values()))):
        reason = f'the sheet "{title}" has {len(rows):,} rows and {len(used):,} columns, nearly all'
        raise LimitError(f"{reason} empty. Delete its stray cells.")
    last, header = _sheet_header(rows, options)
    # A sheet has no separators to misplace, so a cell beyond the header is one more column.
    header += [""] * (used[-1] + 1 - len(header))
    top = [rows.get(number, {}) for number in range(1, last + 1)]
    layout = FileLayout("xlsx", last and header, (title, top))
    try:
        origin, _ = with_columns(Origin(file, "row", layout), header, options, used)
    except NoSuchFieldError as error:
        raise SourceError(f'in the sheet "{title}", {error}') from None
    yield origin
    repeat = rows.get(last) if sum(map(bool, header)) > 1 else None
    numbers = [number for number, row in rows.items() if number > last and row != repeat]
    for start in range(0, len(numbers), _CHUNK_ROWS):
        originals = [rows[number] for number in numbers[start : start + _CHUNK_ROWS]]
        shown = list(map(_shown, originals))
        yield from build_chunks(origin, numbers[start : start + _CHUNK_ROWS], shown, originals)
    for other in sheets:
        yield Unread(file, f'the sheet "{other}" was not read. Choose it with --sheet.')


def _sheet_header(rows: _Sheet, options: ReadOptions) -> tuple[int, list[str]]:
    """Return the number of the header's row, which is 0 if there is none, and its cells."""

    def cells(number: int) -> list[str]:
        row = _shown(rows.get(number, {}))
        return [str(row[at]).strip() for at in range(max(row, default=-1) + 1)]

    if options.header is False:
        return 0, []
    sample = range(max(1, min(rows) - SAMPLE_ROWS), min(rows) + SAMPLE_ROWS)
    number = options.header_row or sample[find_header(list(map(cells, sample)), options)]
    return number, cells(number)


def _shown(row: dict[int, tuple[Any, str]]) -> dict[int, Any]:
    """Return a row's values as JSON can hold them, with an empty text for any other column."""
    shown: dict[int, Any] = defaultdict(str)
    for at, (value, number_format) in row.items():
        if type(value) is int and re.fullmatch("00+", number_format):
            value = str(value).zfill(len(number_format))  # The user sees 007.
        is_plain = isinstance(value, str | int | float)
        shown[at] = value if is_plain else str(value).removesuffix(" 00:00:00")
    return shown


def _read_sheets(archive: ZipFile, main: str, wanted: str | None) -> dict[str, _Sheet]:
    """Return the sheets that hold anything, or just the one that is wanted, by their titles."""
    numbers, dates = _openpyxl(".styles.numbers"), _openpyxl(".utils.datetime")
    related, book = _related(archive, main), ElementTree.fromstring(archive.read(main))

    def elements(part: str | None, tag: str) -> Iterator[Any]:
        for _, element in ElementTree.iterparse(archive.open(part)) if part else ():
            if element.tag.endswith(f"}}{tag}"):
                yield element
                element.clear()

    strings = list(map(_cell_text, elements(related.get("sharedStrings"), "si")))
    codes, formats = dict(numbers.BUILTIN_FORMATS), {}
    for styles in elements(related.get("styles"), "styleSheet"):
        for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[int(custom.get("numFmtId"))] = custom.get("formatCode")
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            formats[str(number)] = codes.get(int(style.get("numFmtId", 0)))
    is_1904 = any(each.get("date1904") in ("1", "true") for each in book.iterfind("{*}workbookPr"))
    epoch = dates.MAC_EPOCH if is_1904 else dates.WINDOWS_EPOCH
    is_date = cache(numbers.is_date_format)
    parsers = {"s": lambda at: strings[int(at)], "b": "1".__eq__, "d": dates.from_ISO8601}

    def value_of(cell: Any, number_format: str) -> Any:
        kind, text = cell.get("t", "n"), cell.findtext(cell.tag[:-1] + "v")
        if kind == "inlineStr" or not text:
            return "".join(map(_cell_text, cell.findall(cell.tag[:-1] + "is")))
        if kind != "n":
            return parsers.get(kind, _unescape)(text)
        value = int(text) if text.lstrip("-").isdigit() else float(text)
        with suppress(OverflowError, ValueError):  # A number that no date can have stays a number.
            if is_date(number_format) and value >= 0:
                return dates.from_excel(value, epoch, numbers.is_timedelta_format(number_format))
        return int(value) if abs(value) < 1e16 and value == int(value) else value

    parts = {each.attrib["name"]: _link_id(each) for each in book.iterfind("{*}sheets/{*}sheet")}
    titles = [title for title in parts if title.casefold() == (wanted or title).casefold()]
    if not titles:
        found = format_names(list(parts))
        raise SourceError(f'no sheet "{wanted}" (found: {found}). Name one with --sheet.')
    sheets: dict[str, _Sheet] = defaultdict(dict)
    column_number = _openpyxl(".utils").column_index_from_string
    for title in titles:
        number = 0
        for element in elements(related[parts[title]], "row"):
            number, at, row = int(element.get("r", number + 1)), -1, {}
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                at = column_number(letters) - 1 if letters else at + 1
                number_format = formats.get(cell.get("s", "0")) or "General"
                if (value := value_of(cell, number_format)) != "":
                    row[at] = value, number_format
            if any(str(value).strip() for value, _ in row.values()):
                sheets[title][number] = row
    return sheets


def _cell_text(string: Any) -> str:
    """Join the runs of a cell's text, without its ruby readings."""
    runs = [string, *(child for child in string if child.tag.endswith("}r"))]
    return _unescape("".join(run.findtext(run.tag.rpartition("}")[0] + "}t", "") for run in runs))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


@contextmanager
def xlsx_sink(layout: FileLayout, file: Any) -> Iterator[Any]:
    """Write the header and the kept rows to a workbook with one sheet."""
    openpyxl, (title, top) = _openpyxl(), layout.start
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)

    def cell_of(value: Any, number_format: str) -> Any:
        if isinstance(value, str):
            value = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        cell = openpyxl.cell.WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            cell.data_type = "s"  # Otherwise a text that begins with "=" becomes a formula.
        cell.number_format = number_format
        return cell

    @naming_temporary_folder()  # That is where openpyxl keeps the rows.
    def write(rows: list[dict[int, tuple[Any, str]]], kept: list[bool]) -> None:
        for row in compress(rows, kept):
            columns = range(max(row, default=-1) + 1)
            sheet.append([cell_of(*row[at]) if at in row else None for at in columns])

    try:
        write(top, [True] * len(top))
        yield write
    except BaseException:
        with suppress(OSError):
            sheet.close()
        raise
    # The ZIP writer goes back to fill in sizes, which a pipe or a compressed file does not allow.
    with naming_temporary_folder():
        book.save(content := io.BytesIO())
    file.write(content.getbuffer())


def _openpyxl(module: str = "") -> Any:
    return import_extra(f"openpyxl{module}", "An xlsx file", "xlsx")
