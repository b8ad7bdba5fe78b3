"""The `show` command."""

from typing import Annotated

from neardex.cli.documents import get_document, parse_ids, summarize_document, summary_columns
from neardex.cli.formatting import escape_controls
from neardex.cli.options.common import FormatOption, IndexArgument, argument
from neardex.cli.options.database import OpenOptions
from neardex.cli.output import key_value_table, print_rows, resolve_format
from neardex.cli.terminal import stdout_console


def show(
    location: IndexArgument,
    ids: Annotated[list[str], argument("ID...", "The ids of the documents to show.")],
    *,
    format: FormatOption = None,
    database: OpenOptions,
) -> None:
    """Show stored documents by id.

    The text is included if the index stores texts. The jsonl and csv formats also include the
    signature.

    Examples:
        neardex show news.db a17
    """
    with database.open(location, read_only=True) as index:
        documents = [get_document(index, id) for id in parse_ids(index, ids)]
        columns = summary_columns(index)
    if resolve_format(format) != "table":
        rows = [
            summarize_document(document, columns)
            | {"text": document.text, "signature": document.signature}
            for document in documents
        ]
        print_rows(format, list(rows[0]), rows)
        return
    console = stdout_console()
    for position, document in enumerate(documents):
        if position > 0:
            console.print()
        console.print(key_value_table(summarize_document(document, columns)))
        if (text := document.text) is not None:
            text = text.replace("\r\n", "\n") if isinstance(text, str) else " ".join(text)
            console.out("\n" + escape_controls(text.rstrip(), keep="\n\t"))
