"""What a file is for, judged by the conventions of its path."""

import re
from functools import lru_cache

from repos.parsing.languages import language_of

_OTHER_CODE = (
    "kt kts swift scala sh bash zsh lua pl pm ex exs erl hs ml clj dart vue svelte sql m mm r jl zig pyx s groovy"
)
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


@lru_cache(maxsize=1 << 17)
def role_of(path: str) -> str:
    """One of source, test, doc, vendored and data."""
    is_code = language_of(path) is not None or path.rpartition(".")[2].lower() in _OTHER_CODE.split()
    return next((role for role, pattern in _PATTERNS.items() if pattern.search(path)), "source" if is_code else "data")


def stem_of(path: str) -> str:
    """The name that a file goes by: for a package's front file, its folder's."""
    folder, _, name = path.lower().rpartition("/")
    stem = name.rpartition(".")[0] or name
    return folder.rpartition("/")[2] if stem in ("__init__", "index", "mod") and folder else stem


def subject_of_test(path: str) -> str:
    return _TEST_AFFIX.sub("", stem_of(path)).strip("_")
