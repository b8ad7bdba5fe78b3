#!/bin/sh
# Has a benchmark leaked into training data? Only the questions are indexed. The corpus, JSON Lines
# on standard input, streams past them and is never stored. Exits with 3 if a question is found.
# To remove the leaks, see remove_test_overlap.sh.
#
#   sh examples/benchmark_leaks.sh < examples/corpus/training.jsonl
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

neardex add "$work/questions.db" "$(dirname "$0")/corpus/benchmark.jsonl" --passages --store-text
# A question inside a long page has a similarity near zero, so look for shared passages.
neardex query "$work/questions.db" - --passages --fail-on-match
