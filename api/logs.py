"""Log records as JSON lines on standard error, with anything that grants access taken out."""

import logging
import re

import orjson

from ..domain.events import timestamp

_SECRETS = re.compile(
    # API keys and tool tokens; whatever follows Bearer; a URL's password; most of a session's id.
    r"\b(?:sb|hue_sim)_[\w.-]{16,}"
    r"|(?<=Bearer )[^\s'\"]+"
    r"|(?<=://)[^/\s:@]*:[^\s@]+(?=@)"
    r"|(?<=\b[0-9a-f]{8}-[0-9a-f]{4}-)[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
)
# A database error goes on to quote the statement's values, which are users' data.
_PARAMETERS = re.compile(r"^\[parameters: .*$", re.MULTILINE)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(int(record.created * 1e6)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _scrubbed(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = _scrubbed(self.formatException(record.exc_info))
        return orjson.dumps(line).decode()


def log_as_json(level: int) -> None:
    """`level` is for Sealbook's own records. Libraries' count from warnings on."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sealbook").setLevel(level)


def _scrubbed(text: str) -> str:
    text = _SECRETS.sub("[hidden]", _PARAMETERS.sub("", text))
    return text.encode(errors="backslashreplace").decode()
