#!/bin/sh
# Installs neardex outside the checkout, with no extras, from a wheel, an sdist and a git URL, and
# uses each. The git install is of HEAD, without uncommitted changes.
set -eu
checkout=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
corpus="$checkout/examples/corpus"

# The % is there because Alembic's configuration trips on one.
bin="$work/100% fresh/bin"
"${PYTHON:-python3}" -m venv "$work/100% fresh"
"$checkout/.venv/bin/python" -m build --outdir dist "$checkout" >build.log

for source in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
  "$bin/python" -m pip install --quiet "$source"
  "$bin/neardex" add --quiet news.db "$corpus/stories.jsonl"
  "$bin/neardex" query --quiet news.db "$corpus/incoming.jsonl" >matches.jsonl
  "$bin/neardex" find --quiet "$corpus/stories.jsonl" >groups.jsonl
  "$bin/neardex" report --quiet news.db -o report.html
  "$bin/python" - <<'PYTHON'
import importlib.metadata, importlib.util, json, pathlib, sys

import neardex


def rows(name):
    return [json.loads(line) for line in pathlib.Path(name).read_text("utf-8").splitlines()]


assert pathlib.Path(neardex.__file__).is_relative_to(sys.prefix), neardex.__file__
assert importlib.metadata.version("neardex") == neardex.__version__
assert not any(map(importlib.util.find_spec, ["dask", "narwhals", "psycopg", "pyarrow"]))

assert [(m["query"], m["id"]) for m in rows("matches.jsonl")] == [("gazette/bakery", "wire/bakery")]
assert [len(group["ids"]) for group in rows("groups.jsonl")] == [4, 2, 3, 2]
assert "herald/bridge" in pathlib.Path("report.html").read_text("utf-8")

bridge, ferry = "The swing bridge closes on Monday", "A free ferry will run until midnight"
with neardex.Index("news.db") as index:
    index.add("new", bridge)
    assert [match.id for match in index.query(bridge.upper())] == ["new"]
assert [each.kept for each in neardex.dedup([bridge, ferry, bridge])] == [True, True, False]

try:
    import neardex.frames
except neardex.MissingExtraError as error:
    assert "[frames]" in str(error), error
else:
    sys.exit("neardex.frames did not ask for its extra.")
PYTHON
  "$bin/python" -m pip uninstall --quiet --yes neardex
  rm news.db report.html matches.jsonl groups.jsonl
  echo "$source adds, queries, finds and deduplicates."
done
