"""The benchmarks run, and measure the right thing. Times are not asserted."""

import gc
import importlib
import itertools

from writing import true_jaccard

from benchmarks import corpora, files, generator, processes, shingling, truth, workers
from benchmarks.__main__ import parser
from benchmarks.contenders import roster


def test_any_range_of_the_generated_corpus_can_be_made_alone():
    whole = list(generator.documents(0, 500, seed=3))
    assert list(generator.documents(321, 400, seed=3)) == whole[321:400]
    assert not {text for _, text in whole} & {text for _, text in generator.documents(0, 500)}


def test_true_pairs_are_those_of_comparing_every_set_with_every_other():
    documents = generator.documents(0, 150, words=40, duplicate_share=0.6)
    sets = [set(shingling.words(text)) for _, text in documents]
    everything = itertools.product(range(len(sets)), repeat=2)
    expected = {(a, b) for a, b in everything if true_jaccard(sets[a], sets[b]) >= 0.8}
    assert len(expected) > len(sets)
    assert set(truth.similar_sets(sets, sets, 0.8)) == expected


def test_a_child_does_not_inherit_the_peak_memory_of_its_parent():
    _ballast = b"x" * 100_000_000
    assert processes.python("-c", "pass").megabytes < 50
    assert processes.python("-c", "b'x' * 100_000_000").megabytes > 100


def test_every_installed_library_finds_the_near_copies_in_a_file(tmp_path):
    documents = generator.documents(0, 200, duplicate_share=0.4)
    corpus = files.write(tmp_path, "tiny", "jsonl", documents)
    sizes = ["--processes=2", "--rounds=1", "--queries=10", "--adds=1", "--sample=10"]
    options = parser().parse_args(["compare", str(corpus), *sizes])
    (table,) = options.module.run(options, tmp_path)
    gc.unfreeze()
    peers = roster.installed(roster.PEERS)
    assert len(table.rows) == 1 + len(peers)
    assert len(table.figures) == 5 * len(peers)
    for row in table.rows:
        cells = dict(zip(table.columns, row, strict=True))
        assert cells["Recall"] > 0.9 and cells["Precision"] > 0.9, cells


def test_the_templated_corpora_are_cut_from_longer_texts(tmp_path):
    posts = [("post", "From: a\nLines: 2\n\nThe body.\n\nMore.")]
    stories = [("other", "Cocoa is up."), ("earnings", "NET\nShr 3 cts vs 2 cts" + " and" * 40)]
    files.write(tmp_path, "20newsgroups", "jsonl", posts)
    files.write(tmp_path, "reuters21578", "jsonl", stories)
    assert corpora.named("headers", tmp_path).documents == [("post", "From: a\nLines: 2")]
    opening = "NET Shr 3 cts vs 2 cts" + " and" * 23
    assert corpora.named("earnings", tmp_path).documents == [("earnings", opening)]


def test_each_trial_runs_on_its_own_source_and_gives_its_medians(tmp_path, monkeypatch):
    sources = {"old": "[1, 9, 2]", "new": "[7]"}
    for name, values in sources.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "made_up_trial.py").write_text(
            f"def trial():\n    print('noise')\n    yield from ({{'work': x}} for x in {values})"
        )
    monkeypatch.syspath_prepend(tmp_path / "new")
    trial = importlib.import_module("made_up_trial").trial
    trials = {name: (workers.Environment(source=str(tmp_path / name)), trial) for name in sources}
    assert workers.medians(trials) == {"old": {"work": 2}, "new": {"work": 7}}
