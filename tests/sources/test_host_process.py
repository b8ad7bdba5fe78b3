"""Reading a file changes no setting that the rest of the process shares."""

import subprocess
import sys
import warnings

import pytest

from neardex.sources import read

# It runs in a new process, so that a change made while neardex is imported is noticed too.
READ_A_LARGE_FIELD = """
import csv

set_limit = csv.field_size_limit
set_limit(100)
csv.field_size_limit = None  # Even a temporary change would have to call this.

from neardex.sources import read

for _, text, _ in read("f.csv"):
    print(len(text), set_limit())
print(set_limit())
"""


def test_a_large_csv_field_is_read_without_changing_the_limit_of_the_csv_module(save):
    save("f.csv", f"id,text\n1,{'a' * 1_000_000}\n")
    output = subprocess.check_output([sys.executable, "-c", READ_A_LARGE_FIELD], text=True)
    assert output.splitlines() == ["1000000 100", "100"]


def test_reading_a_workbook_gives_no_warning_and_changes_no_filter(save):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["text", "day"])
    book.active.append(["one", 10**10])
    book.active["B2"].number_format = "yyyy-mm-dd"  # The number is too large for a date.
    book.save("f.xlsx")

    with warnings.catch_warnings(record=True, action="always") as given:
        filters = list(warnings.filters)
        for _, text, _ in read("f.xlsx"):
            assert (text, warnings.filters) == ("one", filters)
        assert (given, warnings.filters) == ([], filters)
