"""The options that select documents by their metadata."""

import dataclasses
import json
from typing import Annotated, Any

from neardex.cli.errors import UsageError
from neardex.cli.options.common import option


@dataclasses.dataclass(frozen=True)
class FilterOptions:
    """`--where` and `--where-json`."""

    where: Annotated[
        list[str] | None,
        option(
            "KEY=VALUE",
            "Include only documents with this metadata value, compared as text. Can be repeated.",
        ),
    ] = None
    where_json: Annotated[
        str | None,
        option(
            "JSON",
            "A metadata filter that can also compare numbers or list several values, such as"
            """ '{"year": {"gte": 2020}}'.""",
        ),
    ] = None

    def parse(self) -> dict[str, Any] | None:
        """Combine both options into the library's `where` argument."""
        conditions = {} if self.where_json is None else _parse_json_object(self.where_json)
        for condition in self.where or ():
            key, equals, value = condition.partition("=")
            if not (key and equals) or key[-1] in "!<>":
                raise UsageError(
                    f"--where takes KEY=VALUE, not {condition!r}. For other comparisons, use"
                    """ --where-json, as in '{"year": {"gte": 2020}}'."""
                )
            if key in conditions:
                raise UsageError(
                    f"There are two conditions on {key!r}. To allow several values, use"
                    """ --where-json, as in '{"site": {"in": ["wire", "blog"]}}'."""
                )
            conditions[key] = {"text": value}
        return conditions or None


def _parse_json_object(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--where-json is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise UsageError("""--where-json takes an object, as in '{"site": "wire"}'.""")
    return parsed
