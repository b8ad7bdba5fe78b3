"""Write a self-contained HTML report on an index, or on what some queries match in it.

`write.write_report` takes three steps. `collect` runs the searches and counts the results in a
`findings.Findings`. `table` fetches the metadata and texts of the best pairs, which `excerpts`
shortens. `render` turns all of this into HTML.
"""

from neardex.report.write import Summary, write_report

__all__ = ["Summary", "write_report"]
