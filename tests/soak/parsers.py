"""The property tests, with 5,000 fresh examples each where CI has a fixed hundred."""

import os
import subprocess
import sys


def measure(report, folder, options):
    pytest_options = ["-q", "-m", "hypothesis", "-n", "auto", f"--hypothesis-seed={options.seed}"]
    environment = {**os.environ, "REPOMCP_TEST_PROFILE": "soak"}
    result = subprocess.run([sys.executable, "-m", "pytest", *pytest_options], env=environment)
    report.bar("the property tests' exit status", result.returncode, at_most=0)
