"""The signals' weights. `python -m tests.benchmarks.fit_ranking` fits them; docs/performance.md has the method."""

WEIGHTS = {
    "text": 1.4,
    "title": 2.2,
    "path words": 1.8,
    "file name": 0.0,
    "named": 1.8,
    "traceback": 1.6,
    "module": 0.3,
    "tests": 0.3,
    "function": 1.9,
    "function title": 0.5,
    "defines": 0.9,
    "defines title": 1.6,
    "message": 1.2,
    "option": 1.0,
    "churn": 1.0,
    "size": 1.2,
}
# Set, not fitted: the answer to every question in the sample is a source file.
ROLE_WEIGHTS = {"source": 0.0, "asked for": 3.0, "data": -3.5, "vendored": -4.0, "test": -5.5, "doc": -5.5}
