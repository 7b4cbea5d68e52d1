"""Reads the clues out of a question, a name, a traceback or a bug report."""

import math
import re
from functools import cached_property

from repos.index.terms import parts_of_name, terms_in, words
from repos.queries.context.mentions import (
    Mention,
    innermost_function,
    is_bare_trace,
    mentions_in,
    parts_of,
    without_trace_wording,
)

_MAX_CHARS = 16_000
_MAX_TERMS = 80
_MAX_NAMES = 60
_MAX_PHRASES = 150
_PHRASE_WORDS = 4

_NAME = re.compile(r"[A-Za-z_]\w{1,60}", re.ASCII)
# What the question's own example defines is not the project's.
_OWN_NAME = re.compile(r"\b(?:def|class|function|func|fn|let|var|const) (\w{1,60})|^[ >.]{0,20}(\w{1,60}) ?:?= ", re.M)
_LOOKS_LIKE_CODE = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]")
_DOTTED = re.compile(r"\b[A-Za-z_]\w{0,60}(?:(?:\.|::)[A-Za-z_]\w{0,60}){1,10}", re.ASCII)
_OPTION = re.compile(r"--[a-z][a-z-]+|\b[a-z]+(?:-[a-z]+)+")
_PROSE = re.compile(r"[A-Za-z']+(?: [A-Za-z']+){3,}")
_ASKS_FOR = {
    "test": re.compile(
        r"\b(tests? (for|of|that|cover\w*)|(which|unit) tests?|tested|where( is|'s) the (\w+ ){0,3}test)\b"
        r"|^(find|show|list|add|write) (\w+ ){0,3}tests?\b|^test_?\w+$|^\w+(?-i:Tests?|_test)$",
        re.I,
    ),
    "doc": re.compile(r"\b(docs|documentation|documented|readme|changelog|guide|tutorial)\b", re.I),
    "data": re.compile(r"\b(ci|dockerfile|makefile|stylesheets?|css|(html|json|toml|ya?ml|workflow) files?)\b", re.I),
}
_SHORT_CHARS = 200
# Rare in code, so they would count for much, yet they fit any report.
_COMPLAINT = terms_in(
    """able actual appear behavior behaviour bug cause correct correctly current currently describe didn doesn don
    example expected fail failure feature fine fix following happen however inconsistent inconsistency incorrect instead
    isn issue lead like longer look maybe minimal please probably problem properly reproduce seem something still step
    sure thanks think try unable unexpected use using want way work wrong"""
)
_COMPLAINT_WORTH = 0.3
# How a word is written says how much its author meant it.
_IN_BACKTICKS = re.compile(r"(?<!`)`([^`\n]{1,200})`")
_CODE_BLOCK = re.compile(r"(?ms)^ *```.*?(?:^ *```|\Z)|^(?:    |>>>)[^\n]*")
_BACKTICKS_WORTH = 2.2
_CODE_NAME_WORTH = 1.25
_ONLY_IN_BLOCKS_WORTH = 0.7


class Question:
    def __init__(self, prompt: str) -> None:
        if len(prompt) > _MAX_CHARS:
            prompt = f"{prompt[: _MAX_CHARS // 2]}\n{prompt[-_MAX_CHARS // 2 :]}"
        # A report's template leaves its instructions in comments, and links say little.
        text = re.sub(r"(?s)<!--.{0,2000}?-->|https?://\S+?(?=/blob/|\s|$)", " ", prompt).strip()
        self.text = without_trace_wording(text).strip()
        self.is_bare_traceback = is_bare_trace(self.text)
        self.is_short = len(self.text) <= _SHORT_CHARS and not self.is_bare_traceback
        lines = self.text.split("\n")
        self.title = lines[-1 if re.match(r"(\w+> )?Traceback", text) else 0][:300]
        if self.is_bare_traceback:
            self.title += f" {innermost_function(self.text)}"

    @cached_property
    def title_terms(self) -> dict[str, float]:
        return {term: self._worths.get(term, 1) for term in terms_in(self.title)}

    @cached_property
    def terms(self) -> dict[str, float]:
        """With their weights. Long ones come first among equals, being the more likely to be rare."""
        weights = {
            term: self._worths[term] * (1 + math.log(count) + 2 * (term in self.title_terms))
            for term, count in terms_in(self.text).items()
        }
        return dict(sorted(weights.items(), key=lambda item: (-item[1], -len(item[0])))[:_MAX_TERMS])

    @cached_property
    def names(self) -> dict[str, float]:
        """Words that may be defined somewhere, weighted by how much they are written like code."""
        weights: dict[str, float] = {}
        for found in _NAME.finditer(self.text):
            before, after = (
                self.text[max(found.start() - 1, 0) : found.start()],
                self.text[found.end() : found.end() + 1],
            )
            marked = (
                _LOOKS_LIKE_CODE.search(found[0])
                or after in ("(", "`")
                or before in (".", "`")
                or found[0] == self.text
            )
            if marked or found.start() < len(self.title) or (found[0][0].isupper() and before == " "):
                weights[found[0]] = weights.get(found[0], 0) + (1 if marked else 0.3)
        for name in {name for found in _OWN_NAME.findall(self.text) for name in found}:
            if name not in self.title:
                weights.pop(name, None)
        ranked = sorted(weights.items(), key=lambda item: (item[0] not in self.title, -item[1]))[:_MAX_NAMES]
        return {name: min(weight, 1) + 0.3 * math.log(max(weight, 1)) for name, weight in ranked}

    @cached_property
    def mentions(self) -> list[Mention]:
        # One word alone may be a file with no extension, such as a Gemfile.
        alone = self.is_short and len(self.text.split()) == 1 and parts_of(self.text)
        found = mentions_in(self.text)
        return [Mention(alone)] if alone and not any(each.line or each.parts == alone for each in found) else found

    @cached_property
    def dotted(self) -> list[tuple[str, ...]]:
        found = dict.fromkeys(_DOTTED.findall(self.text))
        return [tuple(re.split(r"\.|::", name.lower())) for name in list(found)[:80]]

    @cached_property
    def phrases(self) -> list[str]:
        """Runs of plain words, which may be a message that the code prints."""
        runs = (run.split(" ") for run in _PROSE.findall(self.text))
        every = [" ".join(run[at : at + _PHRASE_WORDS]) for run in runs for at in range(len(run) - _PHRASE_WORDS + 1)]
        telling = [phrase for phrase in dict.fromkeys(every) if len(terms_in(phrase)) >= 2]
        quoted = "\n".join(line for line in self.text.split("\n") if re.search(r"""["`:]|^\s""", line))
        return sorted(telling, key=lambda phrase: phrase not in quoted)[:_MAX_PHRASES]

    @cached_property
    def options(self) -> list[str]:
        """Flags and hyphenated names in the title, which code holds as they are written."""
        return _OPTION.findall(self.title)[:10]

    @cached_property
    def asks_for(self) -> set[str]:
        """Kinds of file besides source. A bug report mentions tests and docs without asking for them."""
        return {role for role, pattern in _ASKS_FOR.items() if self.is_short and pattern.search(self.text)}

    def word_for(self, term: str) -> str:
        """As the question spelled it."""
        return self._spellings.get(term, term)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        spelled = [word.decode() for word in dict.fromkeys(words(self.text.encode(errors="replace")))]
        names = [name for word in spelled for name in (*parts_of_name(word), word)]
        return {term: name for name in reversed(names) for term in list(terms_in(name))[-1:]}

    @cached_property
    def _worths(self) -> dict[str, float]:
        quoted = terms_in(" ".join(_IN_BACKTICKS.findall(self.text)))
        in_names = terms_in(" ".join(name for name, weight in self.names.items() if weight >= 1))
        in_prose = terms_in(_CODE_BLOCK.sub(" ", self.text))
        return {
            term: (_COMPLAINT_WORTH if term in _COMPLAINT else 1)
            * (_BACKTICKS_WORTH if term in quoted else 1)
            * (_CODE_NAME_WORTH if term in in_names else 1)
            * (1 if term in in_prose else _ONLY_IN_BLOCKS_WORTH)
            for term in terms_in(self.text)
        }
