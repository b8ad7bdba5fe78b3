"""Near-duplicate tweets, with 200 hashes in 10 bands of 20 rows.

Bands this long make a steep curve: near-copies are found, and tweets that only share a topic
almost never become candidates.
"""

import re
from pathlib import Path

from neardex import Index
from neardex.sources import read

TWEETS = Path(__file__).parent / "corpus" / "tweets.jsonl"
# Retweet marks, handles and links differ between copies of one message.
WRAPPING = re.compile(r"^RT\b|@\w+|https?://\S+")


def main():
    # A tweet has few words, so shingles of characters give a steadier score.
    with Index(":memory:", num_hashes=200, bands=10, rows=20, unit="char", k=5) as index:
        index.add_many((id, WRAPPING.sub("", text)) for id, text, _ in read(TWEETS))
        settings = index.settings
        print(
            f"{settings.num_hashes} hashes in {settings.bands} bands of {settings.rows} rows"
            f" find 99% of the pairs at {settings.threshold}"
        )
        for ids in index.clusters():
            print("copies:", *ids)


if __name__ == "__main__":
    main()
