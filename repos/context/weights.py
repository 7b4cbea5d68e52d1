"""The signals' weights. `python -m tests.benchmarks.fit_ranking` fits them; docs/performance.md has the method."""

WEIGHTS = {
    "text": 2.0,
    "title": 1.0,
    "path words": 1.0,
    "file name": 1.0,
    "named": 1.5,
    "traceback": 1.5,
    "module": 1.0,
    "tests": 1.0,
    "function": 2.0,
    "defines": 1.0,
    "defines title": 1.0,
    "message": 1.0,
    "size": 1.0,
}
# Set, not fitted: the answer to every question in the sample is a source file.
ROLE_WEIGHTS = {"source": 0.0, "asked for": 3.0, "data": -3.5, "vendored": -4.0, "test": -5.5, "doc": -5.5}
