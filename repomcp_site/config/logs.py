"""Sends warnings and errors to standard error and to server.log."""

import logging
from pathlib import Path
from typing import Any

from policies.base.text import escape_multiline
from policies.rules.masking import mask

_MAX_LOG_BYTES = 4 * 1024 * 1024


class SafeFormatter(logging.Formatter):
    """A log formatter that masks secrets, and escapes the control characters that a terminal would act on."""

    def format(self, record: logging.LogRecord) -> str:
        return escape_multiline(mask(super().format(record)))


def logging_config(state: Path) -> dict[str, Any]:
    """Returns Django's LOGGING setting. Also stops a failure to log from printing a traceback."""
    logging.raiseExceptions = False
    file_options = {"filename": state / "server.log", "maxBytes": _MAX_LOG_BYTES, "backupCount": 1, "delay": True}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"safe": {"()": SafeFormatter, "format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
        "handlers": {
            "terminal": {"class": "logging.StreamHandler", "formatter": "safe"},
            "file": {"class": "logging.handlers.RotatingFileHandler", "formatter": "safe", **file_options},
        },
        "root": {"handlers": ["terminal", "file"], "level": "WARNING"},
        # These would log every bad request, quoting the client's text. The audit already records refusals.
        "loggers": {
            "django": {"handlers": [], "level": "ERROR"},
            "django.security": {"level": "CRITICAL"},
            **{name: {"level": "ERROR"} for name in ("mcp", "oauthlib", "oauth2_provider", "daphne")},
        },
    }
