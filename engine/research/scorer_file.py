"""A Python scorer that is named as `FILE.py:FUNC`."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...domain.errors import Invalid

_MODULE = "sealbook_scorer"


class ScorerFile(NamedTuple):
    """Each process runs the text as it was first read, so the file may open clients as it loads."""

    path: Path
    text: bytes
    name: str

    @classmethod
    def named(cls, reference: str) -> "ScorerFile":
        file, _, name = reference.rpartition(":")
        try:
            return cls(Path(file).resolve(), Path(file).read_bytes(), name)
        except OSError:
            raise Invalid(
                f"{reference}: name a scorer as FILE.py:FUNC, in a file to read"
            ) from None

    def load(self) -> Callable[[Any], Any]:
        # As for a script, the files beside it can be imported.
        if str(self.path.parent) not in sys.path:
            sys.path.insert(0, str(self.path.parent))
        module = sys.modules[_MODULE] = ModuleType(_MODULE)
        module.__file__ = str(self.path)
        try:
            exec(compile(self.text, self.path, "exec"), vars(module))
        except Exception as error:
            raise Invalid(f"{self.path} fails to load: {type(error).__name__}: {error}") from None
        if not callable(function := getattr(module, self.name, None)):
            raise Invalid(f"{self.path} has no function named {self.name!r}")
        return function
