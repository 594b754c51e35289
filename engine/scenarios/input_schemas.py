"""Checks a tool's input against its JSON Schema."""

from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

import jsonschema_rs
import orjson

from ...domain.errors import Invalid
from ...domain.events import Json
from ...domain.exact_json import field_name

_CONSIDERED = 100
_SHOWN = 3


def _no_remote(uri: str) -> NoReturn:
    raise ValueError("remote references are off")


class InputSchema:
    def __init__(self, schema: Json) -> None:
        self._schema = schema
        try:
            self._validator = jsonschema_rs.validator_for(schema, retriever=_no_remote)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise Invalid(str(error).partition("\n")[0]) from None

    def complaint(self, given: Any) -> str | None:
        """In our own words: they are journaled, and must not change with the library."""
        if self._validator.is_valid(given):
            return None
        errors = islice(self._validator.iter_errors(given), _CONSIDERED)
        return f"Invalid input: {'; '.join(sorted({self._words(e) for e in errors})[:_SHOWN])}."

    def _words(self, error: jsonschema_rs.ValidationError) -> str:
        place = ("input", *error.instance_path)
        kind = error.kind
        if isinstance(kind, jsonschema_rs.ValidationErrorKind.Required):
            return f"{field_name((*place, kind.property))} is required"
        if isinstance(kind, jsonschema_rs.ValidationErrorKind.AdditionalProperties):
            return f"{field_name((*place, min(kind.unexpected)))} is not allowed"
        words = f"{field_name(place)} does not fit the schema"
        # A rule that is reached through an anchor has no path from the root.
        with suppress(LookupError, TypeError):
            rule: Any = self._schema
            for key in error.schema_path:
                rule = rule[key]
            words += f" ({error.schema_path[-1]}: {orjson.dumps(rule).decode()[:300]})"
        return words
