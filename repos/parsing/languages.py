"""The languages that can be parsed, each with its tree-sitter grammar."""

import importlib
import re
from dataclasses import dataclass
from functools import cached_property

import tree_sitter

from repos.parsing import definition_queries as queries

# No grammar can parse the export macros of C and C++. This one wraps a return type: MY_API(int) name(...)
_RETURN_TYPE_MACRO = re.compile(
    rb"(?m)^(?P<macro>[A-Z]\w{0,40}_[A-Z_]{1,40}\()(?P<type>[\w *]{1,80})\)(?=\s{1,8}\*{0,2}(?![A-Z0-9_]+\b)\w+ ?\()"
)
# This one comes before a class's name: class MY_API Name {
_CLASS_MACRO = re.compile(
    rb"\b(?P<keyword>class |struct )(?P<macro>[A-Z][A-Z0-9_]{2,60})(?= \w{1,80}(?: final)?\s{0,8}[:{])"
)


@dataclass(frozen=True)
class Language:
    """A language that can be parsed: its file extensions, its tree-sitter grammar and its query for definitions.

    The grammar is in the package `tree_sitter_<name>`, which is imported on first use.
    """

    name: str
    # Separated by spaces. The first identifies the language in the index.
    extensions: str
    query_source: str
    # The package's function that returns the grammar.
    grammar_function: str = "language"

    @cached_property
    def grammar(self) -> tree_sitter.Language:
        package = importlib.import_module(f"tree_sitter_{self.name}")
        return tree_sitter.Language(getattr(package, self.grammar_function)())

    @cached_property
    def query(self) -> tree_sitter.Query:
        return tree_sitter.Query(self.grammar, self.query_source)

    def parse(self, source: bytes) -> tree_sitter.Tree:
        return tree_sitter.Parser(self.grammar).parse(self.blank_export_macros(source))

    def blank_export_macros(self, source: bytes) -> bytes:
        """Returns the source with export macros replaced by spaces, so that byte offsets stay the same."""
        if self.name not in ("c", "cpp"):
            return source
        source = _RETURN_TYPE_MACRO.sub(lambda match: b" " * len(match["macro"]) + match["type"] + b" ", source)
        return _CLASS_MACRO.sub(lambda match: match["keyword"] + b" " * len(match["macro"]), source)


_LANGUAGES = (
    Language("python", "py pyi", queries.PYTHON),
    Language("javascript", "js jsx mjs cjs", queries.JAVASCRIPT),
    Language("typescript", "ts mts cts", queries.TYPESCRIPT, "language_typescript"),
    Language("typescript", "tsx", queries.TYPESCRIPT, "language_tsx"),
    Language("go", "go", queries.GO),
    Language("rust", "rs", queries.RUST),
    Language("java", "java", queries.JAVA),
    Language("c", "c", queries.C),
    # A .h file may be either, and the C++ grammar reads nearly all C.
    Language("cpp", "h cc cpp cxx hh hpp hxx", queries.CPP),
    Language("c_sharp", "cs", queries.C_SHARP),
    Language("ruby", "rb rake", queries.RUBY),
    Language("php", "php", queries.PHP, "language_php"),
)
_BY_EXTENSION = {extension: language for language in _LANGUAGES for extension in language.extensions.split()}

SUPPORTED = "Python, JavaScript, TypeScript, Go, Rust, Java, C, C++, C#, Ruby and PHP"


def language_of(path: str) -> Language | None:
    """Returns the language that a file's extension stands for, or None if it is not supported."""
    return _BY_EXTENSION.get(path.rpartition(".")[2].lower())
