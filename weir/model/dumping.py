"""A model's fields as JSON values that are the same in every process."""

import json
import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from weir.model.limits import MAX_DEPTH

Json = dict[str, Any]

_in_order = partial(json.dumps, sort_keys=True)


def dump(model: BaseModel, *, as_sent: bool = False) -> Json:
    """`as_sent` leaves out what is absent or null."""
    fields: Json = model.__pydantic_serializer__.to_python(
        model,
        mode="json",
        by_alias=True,
        round_trip=True,
        exclude_unset=as_sent,
        exclude_none=as_sent,
        warnings=False,  # a value of the wrong type is for validation to refuse
    )
    if schema := _schema_with_sets(type(model)):
        _sort_sets(fields, schema, schema.get("$defs", {}))
    return fields


def jsonable(value: Any) -> Any:
    """Any value, with its sets in order."""
    if isinstance(value, BaseModel):
        return dump(value)
    if isinstance(value, set | frozenset):
        return sorted(map(jsonable, value), key=_in_order)
    if isinstance(value, list | tuple):
        return list(map(jsonable, value))
    if isinstance(value, dict):
        value = {name: jsonable(part) for name, part in value.items()}
    return to_jsonable_python(value, inf_nan_mode="null")


def storable(value: Any, depth: int = MAX_DEPTH) -> bool:
    """Whether it is JSON that can be read back: not too deep, and with finite numbers."""
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        doubtful = [part for part in parts if type(part) not in (str, int)]
        return depth > 0 and all(storable(part, depth - 1) for part in doubtful)
    return not isinstance(value, float) or math.isfinite(value)


def rules_in(schema: Any) -> Iterator[Json]:
    """Every object in a JSON Schema, at any depth."""
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from rules_in(part)


@cache
def _schema_with_sets(model: type[BaseModel]) -> Json | None:
    schema = model.model_json_schema(mode="serialization")
    return schema if any(rule.get("uniqueItems") is True for rule in rules_in(schema)) else None


def _sort_sets(value: Any, rule: Any, definitions: Json) -> None:
    """Python orders a set by hashes that differ from one process to the next."""
    if not isinstance(rule, dict) or not isinstance(value, dict | list):
        return
    if "$ref" in rule:
        rule = definitions[rule["$ref"].rpartition("/")[2]]
    for branch in (*rule.get("anyOf", ()), *rule.get("oneOf", ())):
        _sort_sets(value, branch, definitions)
    if isinstance(value, dict):
        others = [*rule.get("patternProperties", {}).values(), rule.get("additionalProperties")]
        for name, part in value.items():
            _sort_sets(part, rule.get("properties", {}).get(name, others[0]), definitions)
        return
    first = rule.get("prefixItems", ())
    for place, part in enumerate(value):
        _sort_sets(part, first[place] if place < len(first) else rule.get("items"), definitions)
    if rule.get("uniqueItems"):
        value.sort(key=_in_order)
