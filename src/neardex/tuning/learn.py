"""Learning which boilerplate to ignore, by deduplicating a sample of the texts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from neardex.boilerplate.check import BoilerplateCheck, SharedText
from neardex.boilerplate.find import find_boilerplate
from neardex.deduplicate import dedup
from neardex.settings import Settings
from neardex.text.encoding import Text


def passages_to_ignore(sample: Sequence[Text], settings: Settings) -> list[Text]:
    """Return what `--ignore-common` adds to the `ignore` setting."""
    passages = find_boilerplate(sample, **settings.as_dict())
    # Templates that are each too rare to be found may together still cause the stop.
    ignoring = dataclasses.replace(settings, ignore=(*settings.ignore, *passages))
    if shared := shared_text_in(sample, ignoring):
        passages += [shared.text, *shared.others]
    return passages


def shared_text_in(
    sample: Sequence[Text], settings: Settings, **criteria: Any
) -> SharedText | None:
    """Deduplicate a sample, and return any boilerplate that costs it many different texts."""
    check, kept_count = BoilerplateCheck(settings), 0
    documents = ((str(row), text) for row, text in enumerate(sample))
    options = settings.as_dict()
    del options["id_type"], options["partition_by"]  # The sample holds nothing but texts.
    for verdict in dedup(documents, **criteria, **options):
        if verdict.match:
            check.add_drop(sample[verdict.position], verdict.match, verdict.match.id)
        else:
            kept_count += 1
    return check.find_shared_text(kept_count)
