"""Write a self-contained HTML report on an index, or on what some queries match in it.

- `checking` checks documents against an index, and gives each a status and a copied share.
- `differences` finds the words in which two texts differ.
- `write` has `write_report`, which counts all the results and chooses those to list.
- `page` marks and shortens their texts, and renders the page. The scripts in `assets` draw it.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Summary", "write_report"]

if TYPE_CHECKING:
    from neardex.report.write import Summary, write_report
else:
    # These are imported on first use, so that `checking` and `differences` do not load Jinja.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'neardex.report' has no attribute {name!r}")
        return getattr(importlib.import_module("neardex.report.write"), name)
