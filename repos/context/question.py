"""Reads the clues out of a question, a name, a traceback or a bug report."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from repos.index.terms import terms_in, words

_MAX_CHARS = 16_000
_MAX_TERMS = 80
_MAX_NAMES = 60
_MAX_PHRASES = 150
_PHRASE_WORDS = 4

_NAME = re.compile(r"[A-Za-z_]\w{1,60}", re.ASCII)
# What the question's own example defines is not the project's.
_OWN_NAME = re.compile(r"\b(?:def|class|function|func|fn|let|var|const) (\w{1,60})|^[ >.]{0,20}(\w{1,60}) ?:?= ", re.M)
_LOOKS_LIKE_CODE = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]")
_FILE = re.compile(
    r"(?<![\w./\\-])([\w./\\-]{1,300}\.[A-Za-z]{1,5})\b(?:\"?,? line (\d{1,7})|:(\d{1,7})|\((\d{1,7}))?", re.ASCII
)
_DOTTED = re.compile(r"\b[A-Za-z_]\w{0,60}(?:(?:\.|::)[A-Za-z_]\w{0,60}){1,10}", re.ASCII)
_FRAME = re.compile(r'File "|^\s*at |:\d+|^\S+ in \w')
# Lines of a trace that name no file: Go's goroutines and calls, Java's causes, Rust's notes.
_TRACE_NOISE = re.compile(r"goroutine \d|created by |\[signal |exit status|Caused by|stack backtrace|note: |\S+\(.*\)$")
_OPTION = re.compile(r"--[a-z][a-z-]+|\b[a-z]+(?:-[a-z]+)+")
_PROSE = re.compile(r"[A-Za-z']+(?: [A-Za-z']+){3,}")
_ASKS_FOR = {
    "test": re.compile(
        r"\b(tests? (for|of|that|cover\w*)|(which|what|where|find|show|add|write|unit) (\w+ ){0,3}tests?|tested)\b",
        re.I,
    ),
    "doc": re.compile(r"\b(docs|documentation|documented|readme|changelog|guide|tutorial)\b", re.I),
    "data": re.compile(r"\b(ci|workflow|dockerfile|makefile|dependencies|stylesheet|css|html|ya?ml|toml)\b", re.I),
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


@dataclass(frozen=True)
class Mention:
    """A path, or the end of one. In a traceback, depth 0 is where the error was raised."""

    parts: tuple[str, ...]
    line: int = 0
    depth: int | None = None


class Question:
    def __init__(self, prompt: str) -> None:
        if len(prompt) > _MAX_CHARS:
            prompt = f"{prompt[: _MAX_CHARS // 2]}\n{prompt[-_MAX_CHARS // 2 :]}"
        # A report's template leaves its instructions in comments, and links say little.
        self.text = re.sub(r"(?s)<!--.{0,2000}?-->|https?://\S+?(?=/blob/|\s|$)", " ", prompt).strip()
        self.title = self.text.partition("\n")[0][:300]
        if self.title.startswith("Traceback"):
            self.title = self.text.rpartition("\n")[2][:300]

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
        plain: list[tuple[tuple[str, ...], int]] = []
        frames = plain.copy()
        for line in self.text.split("\n"):
            for found in _FILE.finditer(line[:1000]):
                parts = tuple(part for part in re.split(r"[/\\]", found[1].lower()) if part not in ("", "."))
                number = int(found[2] or found[3] or found[4] or 0)
                (frames if _FRAME.search(line) and (number or " in " in line) else plain).append((parts, number))
        # Python prints the innermost frame last, and most other languages first.
        frames = frames[::-1] if frames and frames[-1][0][-1].endswith(".py") else frames
        framed = [Mention(parts, line, depth) for depth, (parts, line) in enumerate(frames)]
        return [*framed[:60], *(Mention(parts, line) for parts, line in plain[:60])]

    @cached_property
    def is_bare_traceback(self) -> bool:
        prose = [
            line
            for line in self.text.split("\n")
            if line[:1].strip() and not (_FRAME.search(line[:1000]) or _TRACE_NOISE.match(line[:1000]))
        ]
        return len(prose) <= 2 and any(mention.depth is not None for mention in self.mentions)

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
        short = len(self.text) <= _SHORT_CHARS and not self.is_bare_traceback
        return {role for role, pattern in _ASKS_FOR.items() if short and pattern.search(self.text)}

    def word_for(self, term: str) -> str:
        """As the question spelled it."""
        return self._spellings.get(term, term)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        spelled = [word.decode() for word in dict.fromkeys(words(self.text.encode()))]
        return {term: word for word in reversed(spelled) for term in terms_in(word)}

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
