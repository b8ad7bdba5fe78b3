#!/bin/sh
# The main job on a small corpus of news stories. Needs `neardex` on PATH, and leaves no files.
set -eu
corpus=$(CDPATH='' cd "$(dirname "$0")/corpus" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cp "$corpus/stories.jsonl" "$corpus/incoming.jsonl" "$work"
cd "$work"

step() {
  printf '\n# %s\n' "$1"
  shift
  printf '$ %s\n' "$*"
  "$@"
}

step "Which of 16 stories are near-copies? The first run also compiles, which takes a while." \
  neardex find stories.jsonl
step "Index the stories, so that they can be searched again and again." \
  neardex add news.db stories.jsonl
step "Which of four incoming stories has been seen before?" \
  neardex query news.db incoming.jsonl
step "Which stored stories are alike?" \
  neardex pairs news.db
step "The same, as groups." \
  neardex clusters news.db
step "Keep the first of each set of near-copies." \
  neardex dedup stories.jsonl -o clean.jsonl --dropped dropped.jsonl
step "Each dropped story is listed with the kept one that it matches." \
  cat dropped.jsonl
