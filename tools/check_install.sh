#!/bin/sh
# Installs neardex outside the checkout, with no extras, from a wheel, an sdist and a git URL, and
# has each add and query. The git install is of HEAD, without uncommitted changes.
set -eu
checkout=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The % is there because Alembic's configuration trips on one.
bin="$work/100% fresh/bin"
"${PYTHON:-python3}" -m venv "$work/100% fresh"
"$checkout/.venv/bin/python" -m build --outdir dist "$checkout" >build.log

for source in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
  "$bin/python" -m pip install --quiet "$source"
  "$bin/neardex" add --quiet news.db "$checkout/examples/corpus/stories.jsonl"
  "$bin/neardex" query --quiet news.db "$checkout/examples/corpus/incoming.jsonl" | grep -q similarity
  "$bin/neardex" report --quiet news.db -o report.html
  "$bin/python" -m pip uninstall --quiet --yes neardex
  rm news.db report.html
  echo "$source adds and queries."
done
