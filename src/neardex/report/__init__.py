"""Write a self-contained HTML report on an index, or on what some queries match in it.

`write.write_report` takes three steps.

1. `collect` runs the searches and counts the results in a `findings.Findings`. `checking` runs
   each query, and `attribution` works out how much of it is copied, and from where.
2. `table` builds the rows of the documents and of the best pairs. `marking` and `differences` find
   what to mark in their texts, `excerpts` shortens those, and `contents` holds each of them once.
3. `render` writes all of this into one page, whose scripts in `assets` draw the rows.
"""

from neardex.report.write import Summary, write_report

__all__ = ["Summary", "write_report"]
