"""Command-line options that several suites share."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return value


def add_count(parser: argparse.ArgumentParser, flag: str, default: int | None, help: str) -> None:
    parser.add_argument(flag, type=count, default=default, metavar="N", help=help)


def add_rounds(parser: argparse.ArgumentParser, default: int) -> None:
    add_count(parser, "--rounds", default, "interleaved rounds, of which the median is reported")


def add_choices(
    parser: argparse.ArgumentParser, flag: str, choices: Sequence[str], help: str
) -> None:
    parser.add_argument(flag, nargs="*", choices=choices, default=list(choices), help=help)


def add_data(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", required=required, help="holds the named corpora"
    )
    add_count(parser, "--limit", None, "use only this many documents of each corpus")


def add_corpus(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="JSON Lines files, read as one corpus"
    )
    add_data(parser)
