"""A cluster keeps the rows that `frames`, `neardex.dedup` and the command keep, and says so."""

import json
import random
import warnings

import dask
import dask.dataframe
import pandas
import pytest
from typer.testing import CliRunner
from writing import edited, text

import neardex
import neardex.dask
from neardex import frames
from neardex.boilerplate.sample import sample_texts
from neardex.cli.app import app

FLAGS = {None: [], True: ["--ignore-common"], False: ["--no-ignore-common"]}


def warned(call):
    """Return the result of a call, and the warnings about the records that it kept."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    return result, [str(each.message) for each in caught if "Kept" in str(each.message)]


def shuffled_rows(rows):
    random.Random(0).shuffle(rows)
    return [{"id": str(number), **row} for number, row in enumerate(rows)]


def kept_by_command(rows, folder, *options):
    source, output = folder / "rows.jsonl", folder / "kept.jsonl"
    source.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    output.unlink(missing_ok=True)
    result = CliRunner().invoke(app, ["dedup", str(source), "-o", str(output), *options])
    assert result.exit_code == 0, result.output
    return [json.loads(line)["id"] for line in output.read_text().splitlines()]


@pytest.mark.parametrize("ignore_common", FLAGS)
def test_questions_after_a_prompt_and_bills_on_a_form(client, bag, tmp_path, ignore_common):
    questions = [f"{text('prompt', 200)} {text(n, 12)}" for n in range(120)]
    bills = [f"{text('top', 90)} month{n} {text('bottom', 90)}" for n in range(12)]
    articles = [text(f"article {n}", 100) for n in range(30)]
    copies = [*questions[:9], questions[9].upper(), *(edited(each, 1) for each in articles[:20])]
    rows = shuffled_rows([{"text": each} for each in questions + bills + articles + copies])
    documents, options = [tuple(row.values()) for row in rows], {"ignore_common": ignore_common}

    expected = verdicts, messages = warned(lambda: list(neardex.dedup(documents, **options)))
    kept_ids = [verdict.id for verdict in verdicts if verdict.kept]
    if ignore_common is None:
        assert (len(kept_ids), len(messages)) == (120 + 12 + 30, 1)
    else:
        assert len(kept_ids) >= 120 + 30 if ignore_common else len(kept_ids) == 2 + 30
    assert warned(lambda: list(neardex.dask.dedup_stream(iter(documents), **options))) == expected
    result, on_cluster = warned(lambda: neardex.dask.dedup(bag(documents), **options))
    assert result.kept.pluck(0).compute() == kept_ids
    assert result.dropped.compute() == [verdict for verdict in verdicts if not verdict.kept]
    assert on_cluster == messages
    flags = [*FLAGS[ignore_common], "--scheduler", client.scheduler.address]
    assert kept_by_command(rows, tmp_path, *flags) == kept_ids


@pytest.mark.parametrize("form", ["columns", "chats"])
def test_several_questions_about_each_passage(client, tmp_path, form):
    def row(passage, question):
        context, asked = text(f"passage {passage}", 150), text(f"{passage}.{question}", 8)
        turns = [{"role": "user", "content": context}, {"role": "assistant", "content": asked}]
        return {"context": context, "question": asked} if form == "columns" else {"chat": turns}

    rows = shuffled_rows([row(passage, n % 2) for passage in range(20) for n in range(3)] * 2)
    table = pandas.DataFrame(rows)
    columns = list(table.columns[1:])
    expected, messages = warned(lambda: frames.drop_duplicates(table, columns))
    assert (len(expected), len(messages)) == (40, 1)

    with dask.config.set({"dataframe.convert-string": False}):  # It would make strings of chats.
        frame = dask.dataframe.from_pandas(table, npartitions=3)
        result, on_cluster = warned(lambda: neardex.dask.dedup(frame, text=columns))
        assert result.kept.compute().equals(expected)
    assert on_cluster == [messages[0].replace("`on`", "`text`")]
    found, _ = warned(lambda: frames.duplicates(table, columns))
    assert [(each.position, int(each.match.id)) for each in result.dropped.compute()] == list(
        found.loc[found["duplicate"], "kept_row"].items()
    )
    fields = [f"--text-field={name}" for name in columns]
    for flags in [], ["--scheduler", client.scheduler.address]:
        assert kept_by_command(rows, tmp_path, *fields, *flags) == expected["id"].tolist()


def test_the_samples_of_partitions_give_the_sample_of_the_whole():
    texts = [f"{n} " * random.Random(n).choice([10, 30_000]) for n in range(60)]
    samples = [each for start in range(3) for each in sample_texts(texts[start::3], 10)]
    assert sample_texts(samples, 10) == sample_texts(texts, 10)
