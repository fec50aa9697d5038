"""The paper's query groups, rebuilt from Ego4D's templates: these are the only unions with the sizes it reports."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ..structures import Query

NO_TEMPLATE = "(no template)"
OTHER = "Other"
GROUPS = {
    "HOI": ("where_did_i_put_x", "what_did_i_put_in_x", "what_x_did_i_y", "state_of_an_object", "where_is_my_object_x"),
    "Quantity/State": ("how_many_xs", "what_x_is_y"),
}
_GROUP_OF = {key: group for group, keys in GROUPS.items() for key in keys}


def template_key(template: str) -> str:
    """A template without its category, remark, case or punctuation: ``how_many_xs``."""
    wording = re.sub(r"^(objects|place|people):|(?<=\?)\s*\(.*\)|[^\w\s]", "", template.strip().casefold())
    return "_".join(wording.split())


def group_of(template: str | None) -> str:
    return _GROUP_OF.get(template_key(template or ""), OTHER)


def break_down(queries: Sequence[Query], summarise: Callable[[list[int]], Any]) -> dict[str, Any]:
    """``summarise`` of the queries' indices: ``overall``, for each of ``groups``, and for each of ``templates``.

    Empty subsets are left out, and so are the groups or templates of a file that has none.
    """
    groups: dict[str, list[int]] = {group: [] for group in (*GROUPS, OTHER)}
    templates: dict[str, list[int]] = defaultdict(list)
    for index, query in enumerate(queries):
        groups[group_of(query.template)].append(index)
        templates[query.template or NO_TEMPLATE].append(index)

    def each(subsets: dict[str, list[int]], rest: str) -> dict[str, Any]:
        if len(subsets.get(rest, ())) == len(queries):
            return {}
        return {name: summarise(indices) for name, indices in subsets.items() if indices}

    largest_first = dict(sorted(templates.items(), key=lambda item: (-len(item[1]), item[0])))
    return {
        "overall": summarise(list(range(len(queries)))),
        "groups": each(groups, OTHER),
        "templates": each(largest_first, NO_TEMPLATE),
    }


def sections(result: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of a ``break_down`` as they are printed: overall with the groups, then any templates."""
    return [rows for rows in ({"Overall": result["overall"], **result["groups"]}, result["templates"]) if rows]
