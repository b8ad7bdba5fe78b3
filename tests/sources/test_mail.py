from email.message import EmailMessage

import pytest

from neardex import dedup
from neardex.errors import SourceError
from neardex.sources import read

SUBJECT = "Grüße aus Köln"
BODY = "Die Fähre fährt heute nicht. " * 4 + "Bis später!"


def message(body=BODY, subject=SUBJECT, **options):
    result = EmailMessage()
    result["From"], result["Subject"] = "ada@example.org", subject
    result.set_content(body, **options)
    return result


@pytest.fixture
def text_of(save):
    return lambda mail, **options: next(iter(read(save("f.eml", bytes(mail)), **options)))[1]


@pytest.mark.parametrize("transfer", ["8bit", "quoted-printable", "base64"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
def test_a_message_reads_the_same_however_it_is_encoded(save, transfer, charset):
    content = bytes(message(cte=transfer, charset=charset)).replace(b"\n", b"\r\n")
    [(_, text, metadata)] = read(save("f.eml", content))
    assert (text, metadata) == (f"{SUBJECT}\n{BODY}", {"whole_file": "eml"})


def test_the_html_form_of_a_body_is_read_once(text_of):
    pytest.importorskip("selectolax")
    mail = message("View this in your browser.")
    mail.add_alternative(f"<style>p {{}}</style><p>{BODY}", subtype="html")
    assert text_of(mail) == f"{SUBJECT}\n{BODY}"


def test_every_inline_part_and_forwarded_message_is_read(text_of):
    mail = message("First", "Fwd")
    mail.add_attachment("Second")
    mail.get_payload(1).replace_header("Content-Disposition", "inline")
    mail.add_attachment(message())
    assert text_of(mail) == f"Fwd\nFirst\nSecond\n{SUBJECT}\n{BODY}"


def test_attachments_are_reported_as_unread(save):
    mail = message()
    mail.add_attachment("1,2", filename="times.txt")
    reading = read(save("f.eml", bytes(mail)))
    assert [text for _, text, _ in reading] == [f"{SUBJECT}\n{BODY}"]
    assert list(reading.unread) == [("f.eml", "attachments are not read (times.txt).")]


def test_a_body_with_no_charset_is_utf8_or_the_named_encoding(text_of):
    assert text_of("Subject: a\n\nFähre".encode()) == "a\nFähre"
    assert text_of(b"Subject: a\n\nF\xe4hre", encoding="cp1252") == "a\nFähre"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"Just some words", "not an e-mail message"),
        (b"Subject: a\n\nF\xe4hre", "--encoding"),
        (b"Content-Type: text/plain; charset=utf-8\n\nF\xe4hre", "charset that it declares"),
        (b"Content-Type: text/plain; charset=none\n\nWords", "charset that it declares"),
        (b"Subject: Scan\nContent-Type: application/pdf\n\n%PDF", "only attachments"),
    ],
)
def test_a_message_that_cannot_be_read_is_explained(text_of, content, reason):
    with pytest.raises(SourceError, match=reason):
        text_of(content)


@pytest.mark.parametrize("kind", ["related", "alternative", "mixed"])
def test_messages_that_differ_only_in_a_picture_are_kept(save, kind):
    for name in "ab":
        mail = message()
        add = getattr(mail, "add_attachment" if kind == "mixed" else f"add_{kind}")
        add(name.encode(), "image", "png")
        save(f"mail/{name}.eml", bytes(mail))
    for documents in read("mail"), list(read("mail")):
        assert [verdict.kept for verdict in dedup(documents)] == [True, True]


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "cœur d’or"),
        ("gb2312", "gbk", "這裡說"),
        ("shift_jis", "cp932", "①番"),
        ("windows-874", "cp874", "ทะเล"),
        ("ks_c_5601-1987", "cp949", "똠"),
    ],
)
def test_a_charset_means_what_it_means_to_a_browser(save, text_of, label, codec, text):
    assert text_of(f"Content-Type: text/plain; charset={label}\n\n{text}".encode(codec)) == text
    pytest.importorskip("selectolax")
    for meta in (
        f"charset={label}",
        f'http-equiv="Content-Type" content="text/html; charset={label}"',
    ):
        page = f"<!-- <meta charset=koi8-r> --><meta {meta}><p>{text}"
        assert [each for _, each, _ in read(save("f.html", page.encode(codec)))] == [text]


def test_base64_is_never_read_as_the_text(text_of):
    assert text_of(b"Content-Transfer-Encoding: base64 \n\nTG93IHRpZGU=\n") == "Low tide"
    with pytest.raises(SourceError, match="cut short"):
        text_of(b"Content-Transfer-Encoding: base64\n\nTG93IHRpZ")
