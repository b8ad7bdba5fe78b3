import io
import zipfile

import pytest

from neardex.errors import LimitError, SourceError
from neardex.sources import office, read

pytest.importorskip("lxml")
pytest.importorskip("selectolax")

USUAL = "http://schemas.openxmlformats.org/{}/2006/{}"
STRICT = "http://purl.oclc.org/ooxml/{}/{}"
EMBEDDING = '<p><r><t>Before</t></r></p><altChunk r:id="a"/><p><r><t>After</t></r></p>'


def docx(body, *, form=USUAL, embedded=("", ""), mode="Internal", prolog="", kind="aFChunk"):
    main = form.format("wordprocessingml", "main")
    links = form.format("officeDocument", "relationships")

    def link(kind, target, mode="Internal"):
        return (
            f'<Relationships xmlns="{USUAL.format("package", "relationships")}"><Relationship'
            f' Id="a" Type="{links}/{kind}" Target="{target}" TargetMode="{mode}"/></Relationships>'
        )

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("_rels/.rels", link("officeDocument", "/word/main.xml"))
        archive.writestr(
            "word/main.xml",
            f'{prolog}<document xmlns="{main}" xmlns:r="{links}"><body>{body}</body></document>',
        )
        if embedded[0]:
            archive.writestr("word/_rels/main.xml.rels", link(kind, f"../{embedded[0]}", mode))
            archive.writestr(*embedded)
    return content.getvalue()


@pytest.fixture
def text_of(save):
    return lambda content: next(iter(read(save("f.docx", content))))[1]


@pytest.mark.parametrize("form", [USUAL, STRICT], ids=["usual", "strict"])
def test_a_document_reads_with_its_changes_accepted(text_of, form):
    body = """<p><pPr><tabs><tab/></tabs></pPr><r><t>Low</t><noBreakHyphen/><t>tide</t><t> </t></r>
        <del><r><tab/></r></del><moveFrom><r><t>gone</t></r></moveFrom>
        <ins><r><t>at</t><br/><t>noon</t></r></ins></p>"""
    assert text_of(docx(body, form=form)) == "Low-tide at\nnoon"


def test_ruby_readings_are_left_out(text_of):
    ruby = "<ruby><rt><r><t>そら</t></r></rt><rubyBase><r><t>空</t></r></rubyBase></ruby>"
    assert text_of(docx(f"<p><r><t>青い</t>{ruby}</r></p>")) == "青い空"


@pytest.mark.parametrize(
    "embedded",
    [
        ("a.html", "<footer>Café</footer>"),
        ("a.mht", "Content-Type: text/html\nContent-Transfer-Encoding: base64\n\nPHA+Q2Fmw6k="),
    ],
)
def test_embedded_html_is_read_in_its_place(text_of, embedded):
    assert text_of(docx(EMBEDDING, embedded=embedded)) == "Before\nCafé\nAfter"


def test_other_embedded_content_is_reported_with_its_cause(text_of):
    with pytest.raises(SourceError, match=r"embedded file \(a\.rtf\).*save it again"):
        text_of(docx(EMBEDDING, embedded=("a.rtf", r"{\rtf1 Words}")))


def test_repeated_embedding_is_limited(text_of, monkeypatch):
    monkeypatch.setattr(office, "MAX_TEXT_BYTES", 12)
    with pytest.raises(LimitError):
        text_of(docx(EMBEDDING * 3, embedded=("a.html", "Words")))


def test_a_document_cannot_make_us_read_another_file(text_of, save):
    save("other.txt", "Words")
    with pytest.raises(SourceError, match="another file"):
        text_of(docx(EMBEDDING, embedded=("a.html", ""), mode="External"))
    prolog = '<!DOCTYPE document [<!ENTITY other SYSTEM "other.txt">]>'
    with pytest.raises(SourceError, match="document type declaration"):
        text_of(docx("<p><r><t>&other;</t></r></p>", prolog=prolog))


def picture(width, height, tag="inline", attributes="", content="<blip/>"):
    extent = f'<extent cx="{width * 360_000}" cy="{height * 360_000}"/>'
    return f"<p><drawing><{tag} {attributes}>{extent}<pic>{content}</pic></{tag}></drawing></p>"


@pytest.mark.parametrize(
    ("word_count", "pictures", "is_flagged"),
    [
        (0, picture(15, 20), True),
        (12, picture(16, 12) * 3, True),
        (12, picture(21, 29, "anchor", 'behindDoc="1"'), True),
        (12, '<pict><shape style="width:6in;height:400.5pt"><imagedata/></shape></pict>', True),
        (900, picture(15, 20), True),
        (12, picture(5, 3) * 10, False),
        (12, picture(15, 20, content="<chart/>"), False),
        (400, picture(15, 11) * 4, False),
        (400, picture(21, 29, "anchor", 'behindDoc="1"'), False),
    ],
    ids=[
        *("no text", "photos", "scan behind text", "old picture", "a page in an essay"),
        *("logos", "chart", "figures", "letterhead"),
    ],
)
def test_pictures_that_may_be_pages_are_reported(save, word_count, pictures, is_flagged):
    path = save("f.docx", docx(f"<p><r><t>{'word ' * word_count}</t></r></p>{pictures}"))
    reading = read(path)
    [(_, text, metadata)] = reading
    assert len(text.split()) == word_count
    assert ["large picture" in each.reason for each in reading.unread] == [True] * is_flagged
    assert ("unread_part" in metadata) == is_flagged


@pytest.mark.parametrize("kind", ["footnotes", "endnotes"])
def test_notes_follow_the_body(text_of, kind):
    notes = f"<{kind} xmlns='w'><note><p><r><t>See above.</t></r></p></note></{kind}>"
    content = docx("<p><r><t>Body</t></r></p>", embedded=("notes.xml", notes), kind=kind)
    assert text_of(content).split() == ["Body", "See", "above."]
