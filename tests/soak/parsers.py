"""The property tests, with 5,000 fresh examples each where CI has a fixed hundred."""

import os
import subprocess
import sys


def measure(report, folder, options):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-m",
        "hypothesis",
        "-n",
        "auto",
        f"--hypothesis-seed={options.seed}",
    ]
    failed = subprocess.run(command, env={**os.environ, "REPOMCP_TEST_PROFILE": "soak"}).returncode
    report.bar("the property tests' exit status", failed, at_most=0)
