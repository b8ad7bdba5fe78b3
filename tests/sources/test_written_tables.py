"""Tables from standard writers come back as written, even if their cells look like column names."""

import csv
import random

import pytest

from neardex.errors import SourceError
from neardex.sources import read

WORDS = ["text", "id", "article", "Content", "comment", "body", "title", "uuid", "007", "1,5", "é"]
JOINTS = [" ", ", ", ",", ";", "|", "\t", "\n", '"', ' "']


def random_table(seed):
    """Returns the rows of a table, header first, and the ids and texts that they hold."""
    rng = random.Random(seed)

    def cell():
        more = (rng.choice(JOINTS) + rng.choice(WORDS) for _ in range(rng.choice([0, 0, 1, 3])))
        return rng.choice(WORDS) + "".join(more)

    text_name = rng.choice(["text", "content", "Article", "comment", "description"])
    names = [text_name, *rng.sample(["id", "type", "site"], rng.randint(0, 3))]
    rng.shuffle(names)
    rows = [[cell() for _ in names] for _ in range(rng.randint(1, 50))]
    rows = [row for row in rows if row != names]  # A repeat of the header is not a record.
    columns = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    return [names, *rows], columns.get("id"), columns[text_name]


def with_csv(rows, seed):
    quoting = csv.QUOTE_ALL if seed % 5 == 0 else csv.QUOTE_MINIMAL
    with open("f.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=",;\t|"[seed % 4], quoting=quoting).writerows(rows)
    return "f.csv"


def with_pandas(rows, seed):
    frame = pytest.importorskip("pandas").DataFrame(rows[1:], columns=rows[0])
    frame.to_csv("f.csv", index=seed % 3 > 0, sep=",;"[seed % 2])
    return "f.csv"


def with_pandas_as_workbook(rows, seed):
    pytest.importorskip("openpyxl")
    frame = pytest.importorskip("pandas").DataFrame(rows[1:], columns=rows[0])
    frame.to_excel("f.xlsx", index=seed % 3 > 0)
    return "f.xlsx"


def with_openpyxl(rows, seed):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    book.save("f.xlsx")
    return "f.xlsx"


@pytest.mark.parametrize(
    ("write", "count"),
    [(with_csv, 400), (with_pandas, 200), (with_pandas_as_workbook, 30), (with_openpyxl, 30)],
)
def test_the_ids_and_texts_read_are_the_ones_written(save, write, count):
    for seed in range(count):
        rows, ids, texts = random_table(seed)
        path = write(rows, seed)
        try:
            documents = list(read(path))
        except SourceError as error:
            # A lone name above cells such as "id;text" could as well be a title above a table.
            assert len(rows[0]) == 1 and "--header-row" in str(error), seed
            documents = list(read(path, header_row=1))
        assert [text for _, text, _ in documents] == texts, seed
        assert ids is None or [id for id, _, _ in documents] == ids, seed
