"""The `init` command."""

from neardex import IndexNotFoundError
from neardex.cli.options.common import IndexArgument
from neardex.cli.options.database import CreateOptions
from neardex.cli.options.settings import IndexSettingsOptions
from neardex.cli.terminal import terminal


def init(location: IndexArgument, settings: IndexSettingsOptions, database: CreateOptions) -> None:
    """Create an empty index.

    The index stores its settings, so you do not need to repeat them in later commands. This step
    is optional, because 'neardex add' also creates an index.

    Examples:
        neardex init essays.db --store-text --passages
        neardex init titles.db --unit char --k 3
    """
    keywords = settings.load()
    try:
        index, outcome = database.open(location, create=False, **keywords), "already exists"
    except IndexNotFoundError:
        index, outcome = database.open(location, **keywords), "is ready"
    with index:
        info = index.info()
    terminal.info(f"{info.location} {outcome}, with a threshold of {info.settings.threshold}.")
