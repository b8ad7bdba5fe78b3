"""One self-contained HTML page on an index, or on a batch of queries against it."""

from neardex.report.writing import Summary, write_report

__all__ = ["Summary", "write_report"]
