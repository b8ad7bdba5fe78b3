"""`--ignore-common`, and the stop for shared text, for `add`, `dedup` and `find`."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex import IndexNotFoundError, SettingsError, SourceError
from neardex.boilerplate.quote import describe_shared_text, quote_passage
from neardex.cli.help import HelpSection
from neardex.cli.options.common import flag
from neardex.cli.options.database import CreateOptions
from neardex.cli.reader import InputReader
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index, Match, Settings
    from neardex.boilerplate.check import SharedText
    from neardex.text.encoding import Text

IgnoreCommonOption = Annotated[
    bool | None,
    flag(
        "--ignore-common/--no-ignore-common",
        "Find the boilerplate in a sample of the input and ignore it, or count it like any other"
        " text. Default: stop if it would make many different records look like copies.",
        section=HelpSection.TEXT_SETTINGS,
    ),
]

PassageChooser = Callable[[list["Text"], "Settings"], list["Text"]]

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
    from neardex.tuning.learn import passages_to_ignore

    sample, settings = reader.sample(is_stream=is_stream), neardex.Settings.from_options(keywords)
    passages = passages_to_ignore(sample, settings)
    if passages and choose:
        passages = choose(passages, settings)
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


class BoilerplateGuard:
    """Stops a command, or warns, if shared text makes it drop many different records.

    Args:
        settings: The settings of the deduplication.
        can_stop: Whether the results can still be discarded when `finish` is called. If not, the
            guard gives one warning, as early as it can.
        can_learn: Whether running the command again with `--ignore-common` would help.
        verb: What the warning says has been done to the records that matched.
    """

    def __init__(
        self, settings: "Settings", *, can_stop: bool, can_learn: bool, verb: str = "dropped"
    ) -> None:
        from neardex.boilerplate.check import BoilerplateCheck

        self._check = BoilerplateCheck(settings)
        self._can_stop, self._can_learn = can_stop, can_learn
        self._verb = verb
        self._has_warned = False
        self._next_check = 0

    def add_drop(self, text: "Text", match: "Match", group: object, kept_count: int) -> None:
        """Note a dropped record. The arguments are those of `BoilerplateCheck`."""
        if self._has_warned:
            return
        check = self._check
        check.add_drop(text, match, group)
        if self._can_stop or check.drop_count < self._next_check:
            return
        if check.has_enough_drops(kept_count):
            self._next_check = 2 * check.drop_count  # This keeps the cost low in a long stream.
            self.finish(kept_count)

    def finish(self, kept_count: int) -> None:
        """Judge the records so far.

        Raises:
            SourceError: If the command must stop.
        """
        shared = None if self._has_warned else self._check.find_shared_text(kept_count)
        if shared is None:
            return
        message = _describe(shared, self._can_learn)
        if self._can_stop:
            raise SourceError(f"{message} Nothing was written.")
        self._has_warned = True
        terminal.warn(f"Warning: {message} About {shared.dropped:,} have been {self._verb} so far.")


def check_sample(
    sample: list["Text"], settings: "Settings", *, can_learn: bool, **criteria: Any
) -> None:
    """Deduplicate a sample of the input, for a command that cannot follow each dropped record.

    Raises:
        SourceError: If shared text makes many different texts of the sample look like copies.
    """
    from neardex.tuning.learn import shared_text_in

    if shared := shared_text_in(sample, settings, **criteria):
        raise SourceError(f"{_describe(shared, can_learn)} Nothing was written.")


def _describe(shared: "SharedText", can_learn: bool) -> str:
    """Show the shared text, and both ways to go on."""
    if can_learn:
        advice = "Pass --ignore-common to compare the records without it"
    else:
        advice = (
            "--ignore-common learns only from a sample, and only before an index holds"
            " documents. To compare the records without this text, name a file of it with"
            " --ignore (for an existing index, in `neardex rebuild`)"
        )
    return f"{describe_shared_text(shared)} {advice}, or pass --no-ignore-common to count it."
