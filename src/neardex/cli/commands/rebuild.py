"""The `rebuild` command."""

from neardex.cli.options.common import IndexArgument
from neardex.cli.options.database import OpenOptions
from neardex.cli.options.settings import IndexSettingsOptions
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal
from neardex.plurals import format_count


def rebuild(location: IndexArgument, settings: IndexSettingsOptions, database: OpenOptions) -> None:
    """Change the settings of an index.

    You can always change the threshold, the bands, --partition-by and --indexed, and never
    --id-type. Most other changes need an index created with --store-text. Settings that you leave
    out keep their stored values, not the defaults shown below. If anything goes wrong, the index
    is left as it was.

    Examples:
        neardex rebuild news.db --threshold 0.5
        neardex rebuild essays.db --ignore prompt.txt --passages
    """
    keywords = settings.load()
    with database.open(location, create=False) as index, show_progress("Rebuilding"):
        index.rebuild(**keywords)
        new_settings = index.settings
        terminal.info(
            f"Rebuilt {format_count(len(index), 'document')}, with a threshold of"
            f" {new_settings.threshold} and {format_count(new_settings.bands, 'band')} of"
            f" {format_count(new_settings.rows, 'row')}."
        )
