"""The ranking signals and their weights, as `make bench ARGS=ranking` fits them. See docs/performance.md.

A file's score is the weighted sum of its signals, plus the prior for its role. Most signals lie between 0 and 1.
The names are public: `repomcp repo rank` prints them. The "title" of a question is usually its first line.
"""

WEIGHTS = {
    # BM25 of the question against the file's text.
    "text": 1.2,
    # BM25 of the title against the file's text.
    "title": 1.0,
    # The question's terms occur in the file's path.
    "path words": 1.1,
    # The question names the file.
    "named": 1.4,
    # The file is in the question's stack trace. Inner frames score higher.
    "traceback": 1.3,
    # A dotted name in the question, such as shop.cart.total, includes the file's module path.
    "module": 0.6,
    # A test that matches the question well is named after the file.
    "tests": 0.4,
    # The file defines identifiers that the question uses.
    "defines": 1.2,
    # BM25 of the question against the file's best passage.
    "function": 1.1,
    # The file defines identifiers that the title uses.
    "defines title": 1.0,
    # The file contains phrases of the question verbatim, such as an error message.
    "message": 1.2,
    # The file contains a command-line flag or hyphenated name of the title verbatim.
    "option": 1.1,
    # BM25 of the title against the file's best passage.
    "function title": 1.0,
    # The file has changed often in recent commits.
    "churn": 0.9,
    # BM25 of the question against the subjects of the commits that changed the file.
    "commits": 1.4,
    # BM25 of the question, summed over the file's three best passages.
    "functions": 0.9,
    # BM25 of the question against the names that the file defines.
    "names": 0.9,
    # The file has function bodies, and not only declarations or constants.
    "bodies": 1.1,
}
# The prior for each role. "asked for" applies instead when the question asks for files of that role.
# These are chosen, not fitted, because the answer to every question in the fitting sample is a source file.
ROLE_WEIGHTS = {"source": 0.0, "asked for": 3.0, "data": -3.5, "vendored": -4.0, "test": -5.5, "doc": -5.5}
