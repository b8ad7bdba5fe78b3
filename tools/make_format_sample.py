"""Writes a small index in the current format to tests/formats/, with the answers that it gives."""

import json
import lzma
import sys
import tempfile
from pathlib import Path

from neardex import Index
from neardex.store import schema, segments, writer
from tests.formats.questions import answers
from tests.writing import edited, text

TEXTS = [
    "Die Drehbrücke über dem Hafen wird ab Montag für elf Wochen gesperrt, sagte die Stadt."
    "\n|Fähre|12|\n![](data:image/png;base64,iV+/w==) |x| < 1",
    "港口的旧桥从星期一起关闭十一个星期，免费渡轮每十五分钟一班，一直开到半夜。",
    "สะพานเก่าที่ท่าเรือจะปิดซ่อมตั้งแต่วันจันทร์ และจะมีเรือข้ามฟากให้บริการฟรีทุกสิบห้านาที",
    "पुराना पुल सोमवार से ग्यारह हफ़्तों के लिए बंद रहेगा और नाव हर पंद्रह मिनट में चलेगी",
    "🎉🎉",
    "",
    ["Given", "tokens", "stay", "as", "they", "are"],
    *(edited(text(family, 24), changes, changes) for changes in (0, 1, 3) for family in range(12)),
]
SETTINGS = {
    "store_text": True,
    "passages": True,
    "id_type": "int",
    "partition_by": "tenant",
    "indexed": ["even", "number"],
}


def fill(index: Index) -> None:
    """Leaves segments, a merge under way, removed and pending documents, groups and notes."""
    writer.PENDING_POSTINGS, segments.FAN_OUT, segments.BLOCK_POSTINGS = 150, 4, 16
    advance = segments.advance_merges
    segments.advance_merges = lambda executor, _, merge_all=False: advance(executor, 60, merge_all)
    for number, body in enumerate(TEXTS):
        tenant = "größer" if number % 5 else 7
        store = index.assign if number % 3 else index.add
        store(number, body, {"number": number, "even": number % 2 == 0, "tenant": tenant})
    index.remove(7)  # Its group keeps its name.
    index.add(10, TEXTS[0].upper(), {"tenant": 7}, replace=True)
    index.update(11, {"even": True})
    list(index.dedup([(100, text(100, 24), {"tenant": 7})], run="monday"))


if __name__ == "__main__":
    stem = Path(__file__).parents[1] / "tests" / "formats" / schema.REVISIONS[-1]
    if stem.with_suffix(".json").exists():
        sys.exit(f"{stem}.json exists. A released format's sample is never made again.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.db")
        with Index(path, **SETTINGS) as index:
            fill(index)
            expected = answers(index)
        stem.with_suffix(".db.xz").write_bytes(lzma.compress(path.read_bytes()))
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items()]
    stem.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
