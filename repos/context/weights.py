"""The signals' weights. `python -m tests.benchmarks.fit_ranking` checks them; docs/performance.md has the method."""

WEIGHTS = {
    "text": 1.2,
    "title": 1.4,
    "path words": 1.8,
    "named": 1.9,
    "traceback": 1.6,
    "module": 0.3,
    "tests": 0.2,
    "defines": 0.9,
    "function": 1.5,
    "defines title": 1.4,
    "message": 1.3,
    "option": 1.4,
    "function title": 1.7,
    "churn": 0.8,
    "commits": 1.5,
    "functions": 1.0,
    "names": 0.9,
}
# Set, not fitted: the answer to every question in the sample is a source file.
ROLE_WEIGHTS = {"source": 0.0, "asked for": 3.0, "data": -3.5, "vendored": -4.0, "test": -5.5, "doc": -5.5}
