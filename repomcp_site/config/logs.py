"""Warnings and errors go to standard error and a file, masked, and with nothing that a terminal would act on."""

import logging
from pathlib import Path
from typing import Any

from policies.base.text import many_lines
from policies.rules.masking import mask


class SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return many_lines(mask(super().format(record)))


def logging_config(state: Path) -> dict[str, Any]:
    logging.raiseExceptions = False
    file = {"filename": state / "server.log", "maxBytes": 4 << 20, "backupCount": 1, "delay": True}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"safe": {"()": SafeFormatter, "format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
        "handlers": {
            "terminal": {"class": "logging.StreamHandler", "formatter": "safe"},
            "file": {"class": "logging.handlers.RotatingFileHandler", "formatter": "safe", **file},
        },
        "root": {"handlers": ["terminal", "file"], "level": "WARNING"},
        # These repeat each client's mistake, with its text. The audit has the refusals.
        "loggers": {
            "django": {"handlers": [], "level": "ERROR"},
            "django.security": {"level": "CRITICAL"},
            **{name: {"level": "ERROR"} for name in ("mcp", "oauthlib", "oauth2_provider", "daphne")},
        },
    }
