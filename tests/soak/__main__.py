"""Long runs of bad input, load and faults, all against a server that they start on loopback."""

import argparse
import os
import sys

import django

PARTS = ("inputs", "parsers", "limits", "load", "drafts", "flood", "crowding", "disk")

parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
parser.add_argument("--inputs", type=int, default=100_000)
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)))
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"There is no part {unknown.pop()}.")
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from tests.benchmarks.measuring import run_parts  # noqa: E402

print(f"Seed {options.seed}", flush=True)
sys.exit(run_parts(__package__, options.parts or PARTS, options))
