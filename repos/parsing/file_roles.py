"""Classifies a file as source, test, documentation, vendored code or data, by its path."""

import re
from functools import lru_cache

from repos.parsing.languages import language_of

# Extensions of source code that there is no parser for.
_OTHER_SOURCE_EXTENSIONS = (
    "kt kts swift scala sh bash zsh lua pl pm ex exs erl hs ml clj dart vue svelte sql m mm r jl zig pyx s groovy"
)
# The first role that matches wins.
_ROLES = {
    "vendored": r"(^|/)(vendor(ed)?|third[_-]?party|externals?|node_modules)/|\.min\.\w+$|-\d+\.\d+[\d.]*\.js$"
    r"|[._](pb2?|generated|lock)\b|-lock\.(json|yaml)$",
    "test": r"^testing/|(^|/)(tests?|__tests__|specs?|testdata|fixtures|e2e)/"
    r"|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._-](test|spec)s?\.\w+$|[a-z]Tests?\.\w+$|\.Tests?/",
    "doc": r"(^|/)(docs?|[dD]ocumentation|changelogs?|examples?|samples?|demos?|bench(marks?|es)?|\w+_bench)/"
    r"|\.(md|mdx|rst|txt|adoc|ipynb|po)$|(^|/)(README|CHANGE|LICEN[SC]E|NEWS|AUTHORS)[^/]*$",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
_TEST_AFFIX = re.compile(r"^(?:unit)?test_?|[._-]?(?:tests?|spec)$")
_PACKAGE_ENTRY_STEMS = ("__init__", "index", "mod")


@lru_cache(maxsize=1 << 17)
def role_of(path: str) -> str:
    """Returns "source", "test", "doc", "vendored" or "data"."""
    for role, pattern in _PATTERNS.items():
        if pattern.search(path):
            return role
    extension = path.rpartition(".")[2].lower()
    is_source = language_of(path) is not None or extension in _OTHER_SOURCE_EXTENSIONS.split()
    return "source" if is_source else "data"


def stem_of(path: str) -> str:
    """Returns the lower-case file name without its extension, or the folder's name for a package's entry file."""
    folder, _, name = path.lower().rpartition("/")
    stem = name.rpartition(".")[0] or name
    if folder and stem in _PACKAGE_ENTRY_STEMS:
        return folder.rpartition("/")[2]
    return stem


def subject_of_test(path: str) -> str:
    """Returns the stem of the file that a test is named after: "cart" for test_cart.py or cart.spec.ts."""
    return _TEST_AFFIX.sub("", stem_of(path)).strip("_")
