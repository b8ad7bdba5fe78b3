import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from neardex.errors import MissingExtraError, SourceError
from neardex.sources import read

docx = pytest.importorskip("docx")
pypdf = pytest.importorskip("pypdf")
pytest.importorskip("pypdfium2")
pytest.importorskip("selectolax")

WORDS = b"BT /F 12 Tf 20 100 Td (Words on a page) Tj ET"
PICTURE = b"BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI"
FULL_PAGE_PICTURE = b"q 200 0 0 200 0 0 cm " + PICTURE + b" Q "


def lines(*texts):
    shown = " ".join(f"({text}) Tj T*" for text in texts)
    return f"BT /F 5 Tf 6 TL 10 190 Td {shown} ET".encode()


def pdf(*drawings, password=None):
    generic = pypdf.generic
    name = generic.NameObject

    def dictionary(**entries):
        return generic.DictionaryObject({name(f"/{key}"): value for key, value in entries.items()})

    font = dictionary(Type=name("/Font"), Subtype=name("/Type1"), BaseFont=name("/Helvetica"))
    writer = pypdf.PdfWriter()
    for drawing in drawings:
        page = writer.add_blank_page(200, 200)
        page[name("/Resources")] = dictionary(Font=dictionary(F=font))
        stream = generic.ContentStream(None, writer)
        stream.set_data(drawing)
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    content = io.BytesIO()
    writer.write(content)
    return content.getvalue()


def text_of(path):
    [(_, text, _)] = read(path)
    return text


def test_html_gives_the_visible_text(save):
    page = """<!doctype html><title>Tab</title><style>p {}</style><script>go()</script>
        <h1>Caf&eacute;</h1><p>Un<b>broken</b><!-- note -->word,
        wrapped<br>next<p hidden>unseen<p style="display: none">unseen
        <table><tr><td>left<td>right</table>"""
    assert text_of(save("f.html", page)) == "Café\nUnbrokenword, wrapped\nnext\nleft\nright"


def test_deeply_nested_html_is_read(save):
    assert text_of(save("f.html", "<div>" * 3_000 + "deep")) == "deep"


def test_docx_gives_paragraphs_and_tables_in_order(save):
    document = docx.Document()
    paragraph = document.add_paragraph("Un")
    paragraph.add_run("broken\tword").bold = True
    document.add_table(1, 1).cell(0, 0).text = "cell"
    document.add_paragraph("Last")
    document.save(save("f.docx", ""))
    assert text_of("f.docx") == "Unbroken\tword\ncell\nLast"


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_gives_its_text_layer(save, password):
    assert text_of(save("f.pdf", pdf(WORDS, password=password))) == "Words on a page"


def test_a_pdf_with_no_text_layer_is_reported_as_unread(save):
    path = save("papers/scan.pdf", pdf(PICTURE))
    with pytest.raises(SourceError, match=r"scan\.pdf: the PDF has no text layer"):
        list(read(path))
    reading = read("papers")
    assert list(reading) == []
    assert [(file, "no text layer" in reason) for file, reason in reading.unread] == [(path, True)]


def test_scanned_pages_among_others_are_reported(save):
    reading = read(save("f.pdf", pdf(WORDS, PICTURE, b"")))
    assert len(list(reading)) == 1
    assert reading.unread[0].reason.startswith("no text layer on page 2.")


def test_words_that_are_hyphenated_at_line_ends_are_joined(save):
    page = lines("A well-known moun-", "tain path, closed in win-", "ter -", "mostly")
    expected = "A well-known mountain path, closed in winter -\nmostly"
    assert text_of(save("f.pdf", pdf(page))) == expected


@pytest.mark.parametrize("pages", [1, 40])
def test_a_scan_whose_only_text_is_a_stamp_is_reported_as_unread(save, pages):
    stamped = [FULL_PAGE_PICTURE + lines(f"Office copier, sheet {n}") for n in range(pages)]
    path = save("scans/f.pdf", pdf(*stamped))
    reading = read("scans")
    assert list(reading) == []
    assert [(file, "no text layer" in reason) for file, reason in reading.unread] == [(path, True)]


@pytest.mark.parametrize("pages", [1, 2])
def test_scans_behind_a_typed_cover_sheet_are_reported_as_unread(save, pages):
    with pytest.raises(SourceError, match="no text layer on half or more of its pages"):
        text_of(save("f.pdf", pdf(WORDS, *[FULL_PAGE_PICTURE] * pages)))


def test_text_over_a_picture_or_beside_a_logo_is_read(save):
    texts = [f"Slide about the letter {letter}" for letter in "abcdefghijklmnopqrst"]
    slides = [FULL_PAGE_PICTURE + lines(text) for text in texts]
    assert text_of(save("slides.pdf", pdf(*slides))) == "\n".join(texts)
    assert text_of(save("ocr.pdf", pdf(FULL_PAGE_PICTURE + lines(*texts)))) == "\n".join(texts)
    assert text_of(save("logo.pdf", pdf(PICTURE + b" " + WORDS))) == "Words on a page"


def test_pdfs_can_be_read_from_several_threads(save):
    texts = [f"Letter {number}" for number in range(40)]
    paths = [save(f"{text}.pdf", pdf(lines(text))) for text in texts]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(text_of, paths)) == texts


def test_a_locked_or_damaged_document_is_explained(save):
    for name, content, message in [
        ("f.pdf", pdf(WORDS, password="secret"), "password"),
        ("f.pdf", pdf(WORDS)[:100], "cannot be read as PDF"),
        ("f.docx", b"not a zip", "cannot be read as docx"),
        ("f.doc", b"old", "Save it as docx"),
    ]:
        with pytest.raises(SourceError, match=message):
            list(read(save(name, content)))


def test_a_missing_library_gives_the_install_command(save, monkeypatch):
    path = save("papers/f.pdf", pdf(WORDS))
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(MissingExtraError, match=r"pip install 'neardex\[documents\]'"):
        list(read(path))
    reading = read("papers")
    assert list(reading) == []
    assert "neardex[documents]" in reading.unread[0].reason


def annotated(entries, appearance):
    """Returns a page with one annotation, which shows `appearance` if that is given."""
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(WORDS)))

    def parse(source):
        return pypdf.generic.read_object(io.BytesIO(source.encode()), None)

    annotation = parse(f"<< /Type /Annot /F 4 /Rect [10 20 190 50] /DA (/F 9 Tf 0 g) {entries} >>")
    name, resources = pypdf.generic.NameObject, writer.pages[0]["/Resources"]
    if appearance:
        stream = pypdf.generic.DecodedStreamObject()
        stream.update(
            parse("<< /Subtype /Form /BBox [0 0 180 30] >>") | {name("/Resources"): resources}
        )
        stream.set_data(f"BT /F 9 Tf 2 10 Td ({appearance}) Tj ET".encode())
        normal = {name("/N"): writer._add_object(stream)}
        annotation[name("/AP")] = pypdf.generic.DictionaryObject(normal)
    added = writer.add_annotation(0, annotation)
    if "Widget" in entries:
        form = writer.root_object[name("/AcroForm")] = parse("<< /Fields [] >>")
        form["/Fields"].append(added.indirect_reference)
        form[name("/DR")] = resources
    content = io.BytesIO()
    writer.write(content)
    return content.getvalue()


@pytest.mark.parametrize("appearance", ["The tap drips", None])
@pytest.mark.parametrize(
    "entries",
    [
        "/Subtype /Widget /FT /Tx /T (fault) /V (The tap drips)",
        "/Subtype /FreeText /Contents (The tap drips)",
    ],
    ids=["form", "annotation"],
)
def test_what_was_typed_onto_a_pdf_is_part_of_its_text(save, entries, appearance):
    assert (
        text_of(save("f.pdf", annotated(entries, appearance))) == "Words on a page\nThe tap drips"
    )
