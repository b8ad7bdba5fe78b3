"""Reading a report's rows without a browser."""

import json
import re
from pathlib import Path


def report_data(path):
    """The data from which a report's page draws its tables."""
    page = Path(path).read_text("utf-8")
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def report_pairs(path):
    data = report_data(path)
    return [tuple(data["labels"][at]["id"] for at in pair["labels"]) for pair in data["pairs"]]


def report_documents(path):
    """The rows of the table of documents, by id."""
    data = report_data(path)
    return {data["labels"][row["label"]]["id"]: row for row in data["documents"]}
