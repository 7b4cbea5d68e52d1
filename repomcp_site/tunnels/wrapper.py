"""Runs a tunnel program, logs its output with secrets masked, and ends it when the supervisor ends.

Its arguments are the log's path, a comma-separated list of the variables that hold secrets, and the command.
"""

import logging
import os
import subprocess
import sys
from logging.handlers import RotatingFileHandler

from policies.base.text import one_line
from policies.rules.masking import MASK, mask
from repomcp_site.processes.parent_pipe import exit_with_parent

_MAX_LOG_BYTES = 1024 * 1024
_MAX_READ_BYTES = 64 * 1024
_MAX_LOGGED_LINE_LENGTH = 2000


def run_and_log(log_path: str, secret_names: str, *command: str) -> int:
    """Runs the command, logs its output with secrets masked, and returns its exit status.

    `secret_names` is a comma-separated list of the environment variables whose values must be masked too. The command
    is killed if this process's parent ends.
    """
    exit_with_parent()
    log = RotatingFileHandler(log_path, maxBytes=_MAX_LOG_BYTES, backupCount=1, encoding="utf-8")
    secrets = [os.environ[name] for name in secret_names.split(",") if name]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout
        while line := child.stdout.readline(_MAX_READ_BYTES).decode(errors="replace"):
            for secret in secrets:
                line = line.replace(secret, MASK)
            message = one_line(mask(line.rstrip()), _MAX_LOGGED_LINE_LENGTH)
            log.emit(logging.makeLogRecord({"msg": message}))
    return child.returncode


if __name__ == "__main__":
    logging.raiseExceptions = False
    sys.exit(run_and_log(*sys.argv[1:]))
