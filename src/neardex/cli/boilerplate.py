"""`--ignore-common`, for `add`, `dedup` and `find`."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex import IndexNotFoundError, SettingsError
from neardex.boilerplate.quote import quote_passage
from neardex.cli.help import HelpSection
from neardex.cli.options.common import flag
from neardex.cli.options.database import CreateOptions
from neardex.cli.reader import InputReader
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index
    from neardex.text.encoding import Text

IgnoreCommonOption = Annotated[
    bool | None,
    flag(
        "--ignore-common/--no-ignore-common",
        "Ignore the text that many records share, or count it like any other. Default: count it,"
        " but keep the different fillings of a template.",
        section=HelpSection.TEXT_SETTINGS,
    ),
]

PassageChooser = Callable[[list["Text"]], list["Text"]]

_PASSAGES_SHOWN = 5
_MIN_CHARACTER_K = 5


def learn_boilerplate(
    reader: InputReader,
    keywords: dict[str, Any],
    *,
    is_stream: bool,
    choose: PassageChooser | None = None,
) -> dict[str, Any]:
    """Return the settings in `keywords` with the input's boilerplate added to `ignore`.

    A stream, whose results may be awaited before it ends, is sampled only at its start. If
    `choose` is given, only the passages that it returns are ignored.
    """
    from neardex.boilerplate.find import passages_to_ignore

    sample, settings = reader.sample(is_stream=is_stream), neardex.Settings.from_options(keywords)
    passages = passages_to_ignore(sample, settings)
    if passages and choose:
        passages = choose(passages)
    sampled = f"a sample of {format_count(len(sample), 'text')}"
    if not passages:
        terminal.info(f"Found no boilerplate to ignore in {sampled}.")
        return keywords
    terminal.info(f"Ignoring {format_count(len(passages), 'common passage')}, found in {sampled}:")
    for passage in passages[:_PASSAGES_SHOWN]:
        terminal.info(f"  {quote_passage(passage)}")
    if len(passages) > _PASSAGES_SHOWN:
        terminal.info(f"  and {len(passages) - _PASSAGES_SHOWN:,} more.")
    if settings.unit == "char" and settings.k < _MIN_CHARACTER_K:
        terminal.warn(
            f"Warning: Every run of {settings.k} characters in those passages is ignored wherever"
            f" it occurs, which may leave little to compare. Use --k {_MIN_CHARACTER_K} or more."
        )
    return keywords | {"ignore": [*settings.ignore, *passages]}


def open_ignoring_common(
    database: CreateOptions,
    location: str,
    reader: InputReader,
    keywords: dict[str, Any],
    *,
    is_stream: bool,
    choose: PassageChooser | None = None,
) -> "Index":
    """Open or create an index. If it holds no documents, have it learn the boilerplate."""
    others = {name: value for name, value in keywords.items() if name != "ignore"}
    index = None
    with contextlib.suppress(IndexNotFoundError):
        index = database.open(location, create=False, **others)
    if index is None:
        keywords = learn_boilerplate(reader, keywords, is_stream=is_stream, choose=choose)
        return database.open(location, reader.reading.paths, **keywords)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(index)
        stored = index.settings
        if not set(keywords.get("ignore", ())) <= set(stored.ignore):
            raise SettingsError(
                "The index was created without the text that --ignore names. Leave the option out"
                " to use the stored setting, or change it with rebuild."
            )
        if not len(index):
            learnt = learn_boilerplate(reader, stored.as_dict(), is_stream=is_stream, choose=choose)
            index.rebuild(ignore=learnt["ignore"])
        elif stored.ignore:
            passages = format_count(len(stored.ignore), "passage")
            terminal.info(f"Ignoring the {passages} that the index has stored.")
        else:
            terminal.warn(
                "The index ignores no boilerplate. --ignore-common learns it only for an index"
                " that holds no documents yet."
            )
        on_failure.pop_all()
    return index


def warn_of_templates(sample: list["Text"], settings: "neardex.Settings") -> None:
    """Warn if shared text makes different records of a sample match, as they then form a group."""
    from neardex.jobs.dedup import DedupJob

    with DedupJob(settings=dataclasses.replace(settings, partition_by=None, id_type="str")) as job:
        for stretch in job.stretches([(str(row), text) for row, text in enumerate(sample)]):
            job.decide(stretch)
    if job.summary.spared.reasons:
        terminal.warn(
            "Warning: Some records match only because they share a text, such as"
            f" {quote_passage(job.summary.spared.shared_text)}. Pass --ignore-common to compare"
            " them without it."
        )
