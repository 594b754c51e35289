"""Reads scenarios, and lists of checks, from JSON and YAML files."""

import re
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, cast

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ...domain import exact_json, limits
from ...domain.errors import Invalid, TooLarge
from ...domain.events import Json

_TAG = "tag:yaml.org,2002:"
_NODE_BYTES = 8
_CODE = ("init", "prelude", "handler", "fn")
_HASH_IN_TEXT = re.compile(r"[ \t]+(#[^\s#]\S{0,40})")
# Text that is pasted from a web page has these for spaces, and YAML takes them for letters.
_FALSE_SPACE = re.compile(r"^[ \t]*(?:-|[\w-]+:)?[ \t]*\xa0")


def read_file(path: Path | Traversable) -> Any:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.LARGE_BODY + 1)
    except OSError as error:
        raise Invalid(f"cannot read it: {error.strerror}") from None
    if len(raw) > limits.LARGE_BODY:
        raise TooLarge(f"the file is over {limits.LARGE_BODY // limits.MIB} MiB")
    if path.name.lower().endswith(".json"):
        return exact_json.parse_slowly(raw, "the file", unique_keys=True)
    return _parse_yaml(raw)


def read_scenario(path: Path | Traversable) -> Json:
    fields = read_file(path)
    if not isinstance(fields, dict):
        raise Invalid("the file should hold one scenario: an object with title and instruction")
    return cast(Json, fields)


def _parse_yaml(raw: bytes) -> Any:
    yaml: Any = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(raw)
        if root is None:
            return None
        _keep_as_typed(root, {})
        value = yaml.constructor.construct_document(root)
    except RecursionError:
        raise Invalid("the file is nested too deeply, or an alias refers to itself") from None
    except MarkedYAMLError as error:
        marked: Any = error
        numbers: list[int] = [
            mark.line for mark in (marked.context_mark, marked.problem_mark) if mark
        ]
        lines = raw.splitlines()
        shown = {n + 1: lines[n][:80].decode(errors="replace") for n in numbers if n < len(lines)}
        where = "".join(f"; line {number} is {text!a}" for number, text in shown.items())
        for number, line in enumerate(lines, 1):
            if _FALSE_SPACE.match(line.decode(errors="replace")):
                where += f"; {_false_space(number)}"
                break
        raise Invalid(f"not valid YAML: {marked.problem}{where}") from None
    except (YAMLError, ValueError) as error:
        raise Invalid(f"not valid YAML: {error}") from None
    exact_json.require_exact(value)
    return value


def _keep_as_typed(node: Any, weights: dict[int, int]) -> int:
    """Keys and dates stay the text that was typed. Gives the size with aliases written out."""
    if id(node) in weights:
        return weights[id(node)]
    line = node.start_mark.line + 1
    if node.id == "scalar":
        text = node.value
        if node.tag in (f"{_TAG}timestamp", f"{_TAG}value"):
            node.tag = f"{_TAG}str"
        elif node.tag == f"{_TAG}int" and re.match(r"[-+]?0[0-9_]", text):
            raise Invalid(f"line {line}: {text} would lose its leading zero; put it in quotes")
        if node.style is None and text:
            _require_whole(node.end_mark)
            if _FALSE_SPACE.match(text):
                raise Invalid(_false_space(line))
        return len(text) + _NODE_BYTES
    children: list[Any] = node.value
    if node.id == "mapping":
        for key, value in children:
            if key.id != "scalar":
                raise Invalid(f"line {line}: a key must be text; quote a value that starts with {{")
            if key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
            if value.id == "scalar" and value.style is None and not value.value:
                _require_whole(key.end_mark, len(":"))
            if key.value in _CODE and value.id == "scalar":
                _require_own_lines(value)
        children = [part for pair in children for part in pair]
    weights[id(node)] = _NODE_BYTES + sum(_keep_as_typed(child, weights) for child in children)
    if weights[id(node)] > limits.LARGE_BODY:
        raise TooLarge(f"with its aliases the file is over {limits.LARGE_BODY // limits.MIB} MiB")
    return weights[id(node)]


def _require_whole(end: Any, skipping: int = 0) -> None:
    if found := _HASH_IN_TEXT.match(end.buffer, end.pointer + skipping):
        raise Invalid(
            f"line {end.line + 1}: {found[1]} would be dropped as a comment; "
            "put the value in quotes, or a space after the #"
        )


def _false_space(line: int) -> str:
    return f"line {line} has a no-break space (U+00A0) where a space belongs"


def _require_own_lines(code: Any) -> None:
    """Only `|` keeps line breaks, and without them a `//` comment takes the next line along."""
    start, end = code.start_mark, code.end_mark
    if code.style == "|" or start.line == end.line:
        return
    for typed in start.buffer[start.pointer : end.pointer].splitlines():
        comment = re.search(r"(?:^|\s)(//.*)", typed)
        if comment and re.search(re.escape(comment[1].rstrip()) + r" +\S", code.value):
            raise Invalid(
                f"line {start.line + 1}: YAML joins this code's lines, so its // comment would "
                "hide the next one; start the code with |"
            )
