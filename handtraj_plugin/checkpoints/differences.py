"""How two records differ."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .record import OF_THE_DATA, defaults_of, type_of


class Difference(NamedTuple):
    key: str  # dotted, from the record's part on
    stored: Any
    given: Any

    def __str__(self) -> str:
        return f"{self.key}={_outline(self.stored)}, not {_outline(self.given)}"


def differences(stored: Mapping[str, Any], given: Mapping[str, Any], part: str) -> list[Difference]:
    """In one part of two records. An option left out is at today's default, and where files lie is no difference."""
    if part not in stored or part not in given:
        return []
    if part == "post_processors":
        return list(_compare(part, stored[part], given[part]))
    old, new = ({k: v for k, v in record[part].items() if k not in OF_THE_DATA} for record in (stored, given))
    for options in old, new:
        if part == "model":
            options.setdefault("fallback", {})
        else:
            options["data_prefix"] = _declared(options.get("data_prefix"))
            options.setdefault("pipeline", [])
    return list(_compare(part, old, new))


def _declared(prefix: Any) -> dict[str, Any]:
    """What ``data_prefix`` says of its sources, such as their joints or offsets, apart from where they lie."""
    declared: dict[str, Any] = {}
    for part, sources in prefix.items() if isinstance(prefix, dict) else ():
        for index, source in enumerate(sources if isinstance(sources, list) else [sources]):
            name = f"{part}.{index}" if index else part
            if isinstance(source, dict):
                declared |= {f"{name}.{key}": value for key, value in source.items() if key != "path"}
    return declared


def _compare(key: str, old: Any, new: Any) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict) and type_of(old) == type_of(new):
        defaults: dict[str, Any] = defaults_of(type_of(old) or key.rpartition(".")[2]) | dict(zero_shot={})
        for name in sorted({*old, *new} - {"type", "_scope_"}):
            default = defaults.get(name)
            yield from _compare(f"{key}.{name}", old.get(name, default), new.get(name, default))
    elif isinstance(old, list) and isinstance(new, list) and _outline(old) == _outline(new):
        for index, item in enumerate(old):
            yield from _compare(f"{key}.{index}", item, new[index])
    elif old != new and not (_is_place(old) and _is_place(new)):
        yield Difference(key, old, new)


def _is_place(value: Any) -> bool:
    """Whether it was an absolute path, of which a record keeps only the last part."""
    return isinstance(value, str) and value.startswith("../")


def _outline(value: Any) -> Any:
    """A component's type in place of its options."""
    if isinstance(value, dict):
        return type_of(value) or "{...}"
    return [_outline(item) for item in value] if isinstance(value, list) else value
