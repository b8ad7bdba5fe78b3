"""Clean a DataFrame of news stories: review the near-duplicates, and keep the longest of each."""

from pathlib import Path

import pandas as pd

from neardex import frames

stories = pd.read_json(Path(__file__).parent / "corpus" / "stories.jsonl", lines=True)

# `duplicates` changes nothing, so you can see what would be dropped, and in favour of what.
found = frames.duplicates(stories, "text", keep="longest")
for id, (is_duplicate, kept_row, similarity) in zip(stories["id"], found.values, strict=True):
    if is_duplicate:
        print(f"{id} gives way to {stories['id'].iloc[kept_row]} ({similarity:.0%} alike)")

unique = frames.drop_duplicates(stories, "text", keep="longest")
print("kept:", *unique["id"])
