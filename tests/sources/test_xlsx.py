import datetime
import io
import zipfile

import pytest

from neardex.errors import LimitError, SourceError
from neardex.sources import read

openpyxl = pytest.importorskip("openpyxl")

ROWS = [["ID", "Text", "day"], ["007", "one", datetime.date(2024, 1, 2)], [8, 1984]]
DOCUMENTS = [("007", "one", {"day": "2024-01-02"}), ("8", "1984", None)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Report"], [], *ROWS],
        [*[[]] * 50, *[[None, *row] for row in ROWS]],
        [ROWS[0], [], ROWS[1], [" "], ROWS[2]],
    ],
    ids=["plain", "title", "offset", "empty rows"],
)
def test_a_sheet_is_read_however_it_is_laid_out(save, rows):
    assert list(read(save("f.xlsx", saved(workbook(Data=rows))))) == DOCUMENTS


def test_the_sheet_with_the_text_is_read_and_the_others_are_named(save):
    path = save("f.xlsx", saved(workbook(Notes=[["Read me"]], Data=ROWS, More=ROWS[:2], Blank=[])))
    reading = read(path)
    assert list(reading) == DOCUMENTS
    assert [note.reason.split('"')[1] for note in reading.unread] == ["Notes", "More"]
    assert str(reading.place(1)) == "f.xlsx, row 3"
    assert list(read(path, sheet="more")) == DOCUMENTS[:1]
    with pytest.raises(SourceError, match="found: Notes, Data, More, Blank"):
        list(read(path, sheet="Other"))


def test_a_sheet_with_no_header_loses_no_row(save):
    path = save("f.xlsx", saved(workbook(Data=ROWS[1:])))
    assert [text for _, text, _ in read(path, header=False, text_fields=2)] == ["one", "1984"]


def test_an_id_keeps_the_zeros_that_the_sheet_shows(save):
    book = workbook(Data=[["id", "text"], [7, "a_x000D_\nb"]])
    book["Data"]["A2"].number_format = "000"
    assert list(read(save("f.xlsx", saved(book)))) == [("007", "a\r\nb", None)]


def test_kept_rows_keep_their_values_and_never_become_formulas(save):
    book = workbook(Data=[["Report"], *ROWS, [9, "=1+1"]])
    book["Data"]["B5"].data_type = "s"
    reading = read(save("f.xlsx", saved(book)))
    with reading.writer("out.xlsx") as writer:
        writer.write(id != "8" for id, _, _ in reading)
    assert list(read("out.xlsx")) == [DOCUMENTS[0], ("9", "=1+1", None)]
    assert openpyxl.load_workbook("out.xlsx")["Data"]["A1"].value == "Report"


def test_a_workbook_that_unpacks_to_an_absurd_size_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "f.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(65 * 2**20))
    with pytest.raises(LimitError, match="unpacks to 65 MiB"):
        list(read(tmp_path / "f.xlsx"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"id,text\n", "cannot be read as xlsx"), (b"\xd0\xcf\x11\xe0", "password"), (b"", "empty")],
)
def test_a_file_that_is_no_workbook_is_explained(save, content, message):
    with pytest.raises(SourceError, match=f"^f.xlsx: .*{message}"):
        list(read(save("f.xlsx", content)))


def rewritten(book, replacements):
    """Returns a saved workbook with some text replaced in the names and contents of its parts."""
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved(book))) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode()
            for before, after in replacements.items():
                name, xml = name.replace(before, after), xml.replace(before, after)
            new.writestr(name, xml)
    return content.getvalue()


STRICT = {
    "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
    "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
}


@pytest.mark.parametrize("changes", [STRICT, {"styles.xml": "looks.xml"}], ids=["strict", "styles"])
def test_a_workbook_in_a_less_usual_form_is_read(save, changes):
    assert list(read(save("f.xlsx", rewritten(workbook(Data=ROWS), changes)))) == DOCUMENTS


def test_values_are_spelled_as_the_sheet_holds_them(save):
    values = {
        1.5: 1.5,
        True: True,
        "#N/A": "#N/A",
        datetime.datetime(2024, 1, 2, 3, 4, 5): "2024-01-02 03:04:05",
        datetime.time(3, 4): "03:04:00",
        datetime.timedelta(hours=25): "1 day, 1:00:00",
        424242: 1234567890123456789,
    }
    book = workbook(Data=[["text", "value"], *(["a", value] for value in values)])
    path = save("f.xlsx", rewritten(book, {"424242": "1234567890123456789"}))
    assert [metadata["value"] for _, _, metadata in read(path)] == list(values.values())


def test_kept_rows_keep_their_number_formats_and_control_characters(save):
    book = workbook(Data=[["id", "text", "share"], [7, "a_x000D_\nb_x0001_", 0.5]])
    book["Data"]["A2"].number_format, book["Data"]["C2"].number_format = "000", "0%"
    reading = read(save("f.xlsx", saved(book)))
    with reading.writer("out.xlsx") as writer:
        writer.write(True for _ in reading)
    assert list(read("out.xlsx")) == [("007", "a\r\nb\x01", {"share": 0.5})]
    assert openpyxl.load_workbook("out.xlsx")["Data"]["C2"].number_format == "0%"


def test_a_stray_cell_is_one_more_column_unless_the_sheet_would_be_huge(save):
    book = workbook(Data=ROWS)
    book["Data"]["XFD3"] = "stray"
    book["Data"]["A20000"].number_format = "0.00"
    assert list(read(save("f.xlsx", saved(book)))) == [
        DOCUMENTS[0],
        ("8", "1984", {"16384": "stray"}),
    ]
    for number in range(4, 3_000):
        book["Data"].cell(number, number, "stray")
    with pytest.raises(LimitError, match="2,999 rows and 3,000 columns"):
        list(read(save("f.xlsx", saved(book))))


def test_the_header_row_can_be_named(save):
    path = save("f.xlsx", saved(workbook(Data=[["text", "a", "b"], *ROWS])))
    assert list(read(path, header_row=2)) == DOCUMENTS


@pytest.mark.parametrize("number", [-1e12, 1e12, 1e300])
def test_a_number_that_no_date_can_have_stays_a_number(save, number):
    book = workbook(Data=[["text", "day"], ["one", number]])
    book["Data"]["B2"].number_format = "yyyy-mm-dd"
    assert [each[1:] for each in read(save("f.xlsx", saved(book)))] == [("one", {"day": number})]
