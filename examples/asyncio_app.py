"""An asyncio application: several feeds arrive at once, and each story is published once.

Calls to an index block, so they go to a thread. One `Index` may be shared by all of them.
"""

import asyncio
import tempfile
from collections import defaultdict
from pathlib import Path

from neardex import Index
from neardex.sources import read

STORIES = Path(__file__).parent / "corpus" / "stories.jsonl"


async def follow(index, feed):
    for id, text, metadata in feed:
        # This is atomic: of two copies that arrive together, exactly one is new.
        match = await asyncio.to_thread(index.add_if_new, id, text, metadata, threshold=0.6)
        print(f"held back {id}, a copy of {match.id}" if match else f"published {id}")


async def main(path):
    feeds = defaultdict(list)
    for id, text, metadata in await asyncio.to_thread(list, read(STORIES)):
        feeds[metadata["site"]].append((id, text, metadata))

    with await asyncio.to_thread(Index, path) as index:
        async with asyncio.TaskGroup() as tasks:
            for feed in feeds.values():
                tasks.create_task(follow(index, feed))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder, "stories.db")))
