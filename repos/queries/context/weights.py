"""The signals' weights, as `make bench ARGS=ranking` fits and prints them. See docs/performance.md."""

WEIGHTS = {
    "text": 1.2,
    "title": 1.0,
    "path words": 1.1,
    "named": 1.4,
    "traceback": 1.3,
    "module": 0.6,
    "tests": 0.4,
    "defines": 1.2,
    "function": 1.1,
    "defines title": 1.0,
    "message": 1.2,
    "option": 1.1,
    "function title": 1.0,
    "churn": 0.9,
    "commits": 1.4,
    "functions": 0.9,
    "names": 0.9,
    "bodies": 1.1,
}
# Set, not fitted: the answer to every question in the sample is a source file.
ROLE_WEIGHTS = {"source": 0.0, "asked for": 3.0, "data": -3.5, "vendored": -4.0, "test": -5.5, "doc": -5.5}
