"""What calamine does not tell about a sheet: its number formats, and which cells are in use."""

import posixpath
from dataclasses import dataclass, field
from functools import cache
from xml.etree import ElementTree
from zipfile import ZipFile

from neardex.sources.extras import import_extra


@dataclass
class SheetCells:
    """Facts about the cells of one sheet. Rows and columns count from 0.

    Attributes:
        columns: For each row in use, the columns that hold a value, with their number formats.
        exact: By row and column, the errors such as "#N/A" and the integers too long for a float.
        is_1904: Whether dates count from 1904, as in workbooks from old Macs.
    """

    columns: dict[int, dict[int, str | None]] = field(default_factory=dict)
    exact: dict[tuple[int, int], str | int] = field(default_factory=dict)
    is_1904: bool = False


def scan_sheet(archive: ZipFile, title: str) -> SheetCells:
    """Go through the XML of the sheet with this title."""
    book = next(path for _, kind, path in _related(archive, "") if kind == "officeDocument")
    parts = _related(archive, book)
    workbook = ElementTree.fromstring(archive.read(book))
    sheets = workbook.iterfind("{*}sheets/{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    sheet_id = next(value for name, value in attributes.items() if name.endswith("}id"))
    styles = [path for _, kind, path in parts if kind == "styles" and path in archive.namelist()]
    formats = _number_formats(archive.read(styles[0])) if styles else {}
    is_1904 = any(e.get("date1904") in ("1", "true") for e in workbook.iterfind("{*}workbookPr"))
    cells, row = SheetCells(is_1904=is_1904), -1
    with archive.open(next(path for id, _, path in parts if id == sheet_id)) as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("}row"):
                row = int(element.get("r", row + 2)) - 1
                _scan_row(element, row, formats, cells)
                element.clear()
    return cells


def _scan_row(
    element: ElementTree.Element, row: int, formats: dict[str, str | None], cells: SheetCells
) -> None:
    column = -1
    namespace = element.tag.removesuffix("row")
    for cell in element:
        letters = cell.get("r", "").rstrip("0123456789")
        column = _column_number(letters) if letters else column + 1
        value, kind = cell.findtext(f"{namespace}v", ""), cell.get("t", "n")
        if value or (kind == "inlineStr" and len(cell)):
            cells.columns.setdefault(row, {})[column] = formats.get(cell.get("s", "0"))
        if kind == "e":
            cells.exact[row, column] = value
        elif kind == "n" and len(value) > 15 and value.lstrip("-").isdigit():
            cells.exact[row, column] = int(value)


@cache
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters.upper()[::-1])) - 1


def _related(archive: ZipFile, part: str) -> list[tuple[str, str, str]]:
    """List the id, the kind and the path of each part that another part refers to."""
    folder, name = posixpath.split(part)
    links = ElementTree.fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    return [
        (
            link.attrib["Id"],
            posixpath.basename(link.attrib["Type"]),
            posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
        )
        for link in links
    ]


def _number_formats(xml: bytes) -> dict[str, str | None]:
    """Map the number of each cell style to its number format."""
    styles = ElementTree.fromstring(xml)
    codes = dict(import_extra("openpyxl.styles.numbers", "An xlsx file", "xlsx").BUILTIN_FORMATS)
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[int(custom.attrib["numFmtId"])] = custom.get("formatCode")
    return {
        str(number): codes.get(int(style.get("numFmtId", 0)))
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    }
