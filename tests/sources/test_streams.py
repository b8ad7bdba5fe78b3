import _thread
import bz2
import gzip
import lzma
import os
import signal
import subprocess
import sys
import threading

import pytest

from neardex.errors import InvalidValueError, LimitError, SourceError
from neardex.sources import json_files, read

CONTENT = b'{"id": "a", "text": "one"}\n'


def zstd(content):
    package = "compression" if sys.version_info >= (3, 14) else "backports"
    return pytest.importorskip(f"{package}.zstd").compress(content)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zst", zstd)],
)
def test_compressed_input_is_read_to_its_end_or_refused(save, stdin, suffix, compress):
    packed = compress(CONTENT)
    stdin(packed)
    assert list(read(save(f"f.jsonl.{suffix}", packed * 2), "-")) == [("a", "one", None)] * 3
    with pytest.raises(SourceError, match=f"^f.jsonl.{suffix}: .*cut short"):
        list(read(save(f"f.jsonl.{suffix}", packed[:-5])))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd])
def test_damage_to_a_later_stream_never_loses_its_records_silently(save, compress):
    packed = compress(CONTENT)
    for position in range(len(packed)):
        damaged = bytearray(packed)
        damaged[position] ^= 1
        errors = []
        documents = list(read(save("f.jsonl", packed + damaged + packed), on_bad=errors.append))
        assert errors or len(documents) == 3


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_padding_between_streams_is_skipped(save, tiny_chunks, compress):
    path = save("f.jsonl", (compress(CONTENT * 9) + bytes(24)) * 2)
    assert list(read(path)) == [("a", "one", None)] * 18


def test_zstd_with_the_largest_window_is_read(save):
    zstd(b"")
    window = bytes([(31 - 10) << 3])
    last_raw_block = (len(CONTENT) << 3 | 1).to_bytes(3, "little") + CONTENT
    path = save("f.jsonl.zst", b"\x28\xb5\x2f\xfd\0" + window + last_raw_block)
    assert list(read(path)) == [("a", "one", None)]


@pytest.mark.parametrize("wrap", [b"%s\n", b"[%s]"])
def test_a_record_with_too_many_values_is_refused_before_it_is_parsed(save, monkeypatch, wrap):
    monkeypatch.setattr(json_files, "MAX_VALUES", 100)
    record = b'{"text": "a", "x": [' + b"{}," * 200 + b"not even JSON]}"
    with pytest.raises(LimitError, match=r"line 1: .*limit of 100 keys and values"):
        list(read(save("f.jsonl.gz", gzip.compress(wrap % record))))

    # What is inside a string does not count, and nor do the records that follow.
    record = b'{"text": "' + rb"{}, \"[" * 200 + b'"}'
    content = wrap % (b"," if wrap.startswith(b"[") else b"\n").join([record] * 60)
    assert [text for _, text, _ in read(save("f.jsonl", content))] == ['{}, "[' * 200] * 60


def test_the_items_before_one_with_too_many_values_are_still_read(save, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_VALUES", 100)
    path = save("f.json", '["first", {"text": "a", "x": [' + "0," * 200 + "0]}]")
    reading = read(path, on_bad=(errors := []).append)
    assert [text for _, text, _ in reading] == ["first"]
    assert [type(error) for error in errors] == [LimitError]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize(
    ("name", "start"),
    [("f.jsonl.gz", b'{"text": "'), ("f.json.gz", b'["'), ("f.csv.gz", b"text\n"), ("f.gz", b"a")],
)
def test_an_endless_compressed_line_is_refused_within_a_gigabyte(save, name, start):
    save(name, gzip.compress(start) + gzip.compress(b"a" * 2**22) * 1_000)
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30));"
        f"from neardex.sources import read; list(read({name!r}))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"LimitError: {name}" in result.stderr
    assert "longer than the limit" in result.stderr


def test_each_line_can_be_a_document(save):
    reading = read(save("f.txt", "\ufeffone\r\n\r\n{two}\n  \nthree"), lines=True)
    assert [(id[:7], text) for id, text, _ in reading] == [
        ("f.txt:1", "one"),
        ("f.txt:3", "{two}"),
        ("f.txt:5", "three"),
    ]


def test_plain_text_on_standard_input_is_one_document(stdin):
    stdin(b"[Chorus]\nla la\n")
    [(id, text, metadata)] = read("-")
    assert (id[:8], text, metadata) == ("stdin:1:", "[Chorus]\nla la\n", None)


def test_empty_standard_input_has_no_documents(stdin):
    stdin(b"")
    assert list(read("-")) == []


def test_utf16_with_no_mark_is_never_read_as_garbled_text(save):
    path = save("f.txt", "plain words".encode("utf-16-le"))
    with pytest.raises(SourceError, match="--encoding utf-16-le"):
        list(read(path))
    assert [text for _, text, _ in read(path, encoding="utf-16-le")] == ["plain words"]


@pytest.mark.parametrize(
    ("options", "first", "second", "last"),
    [
        ({}, b'{"text": "one"}\n{"text": "t', b'wo"}\n', b'{"text": "three"}'),
        ({}, b'[\n{"text": "one"}, {"text": "t', b'wo"}', b', {"text": "three"}]'),
        ({}, b'id,text\n1,one\n2,"t', b'wo"\n', b"3,three"),
        ({"lines": True}, b"one\nt", b"wo\n", b"three"),
    ],
    ids=["json lines", "json array", "csv", "lines"],
)
def test_a_slow_pipe_is_answered_as_it_arrives(monkeypatch, options, first, second, last):
    def next_texts():
        return [text for _, text, _ in next(bursts)]

    out, into = os.pipe()
    with open(out) as pipe, open(into, "wb", buffering=0) as feed:
        monkeypatch.setattr(sys, "stdin", pipe)
        reading = read("-", **options)
        bursts = reading.bursts()
        feed.write(first)
        assert next_texts() == ["one"]
        feed.write(second)
        assert next_texts() == ["two"]
        feed.write(last)
        feed.close()
        assert [len(list(burst)) for burst in bursts] == [1]
    assert (reading.bytes_total, reading.bytes_done) == (None, len(first + second + last))


def test_files_make_one_burst_with_steady_progress(save):
    reading = read(save("a.jsonl", CONTENT * 30_000), save("b.jsonl.gz", gzip.compress(CONTENT)))
    [progress] = [[reading.bytes_done for _ in burst] for burst in reading.bursts()]
    assert progress == sorted(progress)
    assert 0 < progress[0] < reading.bytes_done == reading.bytes_total
    with pytest.raises(InvalidValueError, match="have been read"):
        iter(reading)


def test_places_are_kept_for_recent_documents_only(save):
    reading = read(save("a.txt", "\n" + "x\n" * 800_000), save("b.txt", "x"), lines=True)
    assert sum(1 for _ in reading) == 800_001
    assert str(reading.place(800_000)) == "b.txt, line 1"
    assert str(reading.place(500_001)) == "a.txt, line 500003"
    assert reading.place(0) is reading.place(800_001) is None


def test_reading_text_formats_loads_no_heavy_library(save):
    paths = [save("f.jsonl", CONTENT), save("f.csv", "text\na"), save("f.txt", "a")]
    script = (
        f"import sys; from neardex.sources import read; list(read(*{paths}));"
        "print({'numpy', 'numba', 'sqlalchemy', 'pyarrow', 'openpyxl', 'pypdf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_second_reading_refuses_a_file_that_has_changed(save, when):
    reading = read(save("f.jsonl", CONTENT), on_bad=lambda error: None)
    assert list(reading.again()) == list(reading)
    again = reading.again()
    save("f.jsonl", CONTENT * 2)
    with pytest.raises(SourceError, match=r"f\.jsonl changed"):
        reading.again() if when == "before" else list(again)


def test_a_signal_that_did_not_interrupt_the_wait_for_a_pipe_still_ends_it(monkeypatch):
    """That happens if it comes just before the wait begins, or goes to another thread."""
    out, into = os.pipe()
    with open(out) as pipe, open(into, "wb", buffering=0) as feed:
        monkeypatch.setattr(sys, "stdin", pipe)
        feed.write(CONTENT)
        documents, give_up = iter(read("-")), threading.Timer(20, feed.close)
        next(documents)
        give_up.start()
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, _thread.interrupt_main).start()
                next(documents)
        finally:
            give_up.cancel()
            signal.signal(signal.SIGINT, previous)
        assert not feed.closed
