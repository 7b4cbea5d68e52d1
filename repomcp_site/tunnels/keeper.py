"""Runs a tunnel program, ends it with the supervisor, and logs what it says with its secrets masked.

Its arguments are the log's path, the names of secret variables with commas between, and the command.
"""

import logging
import os
import subprocess
import sys
from logging.handlers import RotatingFileHandler

from policies.base.text import one_line
from policies.rules.masking import MASK, mask
from repomcp_site.processes.lifeline import exit_with_parent

_LOG_BYTES = 1 << 20
_LINE_BYTES = 1 << 16


def keep(log_path: str, secret_names: str, *command: str) -> int:
    exit_with_parent()
    log = RotatingFileHandler(log_path, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    secrets = [os.environ[name] for name in secret_names.split(",") if name]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout
        while line := child.stdout.readline(_LINE_BYTES).decode(errors="replace"):
            for secret in secrets:
                line = line.replace(secret, MASK)
            log.emit(logging.makeLogRecord({"msg": one_line(mask(line.rstrip()), 2000)}))
    return child.returncode


if __name__ == "__main__":
    logging.raiseExceptions = False
    sys.exit(keep(*sys.argv[1:]))
