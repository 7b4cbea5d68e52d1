"""Query analysis: extracts weighted terms, identifiers, paths and phrases from a question, a trace or a bug report."""

import math
import re
from functools import cached_property
from itertools import filterfalse, islice

from repos.index.terms import parts_of_name, term_of_name, terms_in, words
from repos.queries.context.mentions import (
    Mention,
    innermost_function,
    is_bare_trace,
    mentions_in,
    path_parts,
    strip_trace_boilerplate,
)

_MAX_CHARS = 16_000
_MAX_SHORT_CHARS = 200
_MAX_TITLE_CHARS = 300
_MAX_TERMS = 80
_MAX_NAMES = 60
_MAX_DOTTED_NAMES = 80
_MAX_OPTIONS = 10
_MAX_PHRASES = 150
_PHRASE_WORDS = 4
_MIN_PHRASE_TERMS = 2

# HTML comments, which are an issue template's instructions, and URLs. A link to a file keeps its path from /blob/ on.
_NOISE = re.compile(r"(?s)<!--.{0,2000}?-->|https?://\S+?(?=/blob/|\s|$)")
_PYTHON_TRACE_START = re.compile(r"(\w+> )?Traceback")
_WORD_OUTSIDE_ASCII = re.compile(r"\b(?=[A-Za-z]{0,40}[^\W\0-\x7f])[^\W\d_]{2,40}\b")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{1,60}", re.ASCII)
_DEFINITION_OR_ASSIGNMENT = re.compile(
    r"\b(?:def|class|function|func|fn|let|var|const) (\w{1,60})|^[ >.]{0,20}(\w{1,60}) ?:?= ", re.M
)
_SNAKE_OR_CAMEL_CASE = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]")
_DOTTED_NAME = re.compile(r"\b[A-Za-z_]\w{0,60}(?:(?:\.|::)[A-Za-z_]\w{0,60}){1,10}", re.ASCII)
_OPTION = re.compile(r"--[a-z][a-z-]+|\b[a-z]+(?:-[a-z]+)+")
_RUN_OF_WORDS = re.compile(r"[A-Za-z']+(?: [A-Za-z']+){3,}")
# A line with a quote, a colon or indentation may be pasted output.
_QUOTED_LINE = re.compile(r"""["`:]|^\s""")
_IN_BACKTICKS = re.compile(r"(?<!`)`([^`\n]{1,200})`")
_CODE_BLOCK = re.compile(r"(?ms)^ *```.*?(?:^ *```|\Z)|^(?:    |>>>)[^\n]*")
_ROLE_REQUESTS = {
    "test": re.compile(
        r"\b(tests? (for|of|that|cover\w*)|(which|unit) tests?|tested|where( is|'s) the (\w+ ){0,3}test)\b"
        r"|^(find|show|list|add|write) (\w+ ){0,3}tests?\b|^test_?\w+$|^\w+(?-i:Tests?|_test)$",
        re.I,
    ),
    "doc": re.compile(r"\b(docs|documentation|documented|readme|changelog|user guide|tutorial)\b", re.I),
    "data": re.compile(r"\b(ci|dockerfile|makefile|stylesheets?|css|(html|json|toml|ya?ml|workflow) files?)\b", re.I),
}
# These are rare in code, so their IDF is high, but any bug report may use them.
_BUG_REPORT_TERMS = terms_in(
    """able actual appear behavior behaviour bug cause correct correctly current currently describe didn doesn don
    example expected fail failure feature fine fix following happen however inconsistent inconsistency incorrect instead
    isn issue lead like longer look maybe minimal please probably problem properly reproduce seem something still step
    sure thanks think try unable unexpected use using want way work wrong"""
)

# These multiply a term's weight, according to how it is written.
_BUG_REPORT_TERM_BOOST = 0.3
_BACKTICKS_BOOST = 2.2
_IDENTIFIER_BOOST = 1.25
_ONLY_IN_CODE_BLOCKS_BOOST = 0.7
# This is added to the frequency factor of a term that is in the title.
_TITLE_BONUS = 2
# What one occurrence of a word counts as an identifier: if it is written like code, and if it only might be one.
_CODE_NAME_WEIGHT = 1
_POSSIBLE_NAME_WEIGHT = 0.3
# Beyond a total of 1, an identifier's weight grows with the logarithm, at this rate.
_REPEATED_NAME_RATE = 0.3


class Question:
    """A prompt, analysed into what ranking uses: its title, weighted terms, identifiers, paths and phrases."""

    def __init__(self, prompt: str) -> None:
        if len(prompt) > _MAX_CHARS:
            half = _MAX_CHARS // 2
            prompt = f"{prompt[:half]}\n{prompt[-half:]}"
        text = _NOISE.sub(" ", prompt).strip()
        self.text = strip_trace_boilerplate(text).strip()
        self.is_bare_traceback = is_bare_trace(self.text)
        self.is_short = len(self.text) <= _MAX_SHORT_CHARS and not self.is_bare_traceback
        self.is_one_word = len(self.text.split()) == 1
        # The title is the line that sums up the rest: the first, or the error at the end of a Python traceback.
        lines = self.text.split("\n")
        title_line = lines[-1] if _PYTHON_TRACE_START.match(text) else lines[0]
        self.title = title_line[:_MAX_TITLE_CHARS]
        if self.is_bare_traceback:
            self.title += f" {innermost_function(self.text)}"

    @cached_property
    def title_terms(self) -> dict[str, float]:
        """The weight of each term of the title."""
        return {term: self._boosts.get(term, 1) for term in terms_in(self.title)}

    @cached_property
    def terms(self) -> dict[str, float]:
        """The weight of each query term, heaviest first. It grows with the logarithm of the term's frequency."""
        weights = {}
        for term, count in terms_in(self.text).items():
            frequency_factor = 1 + math.log(count)
            if term in self.title_terms:
                frequency_factor += _TITLE_BONUS
            weights[term] = self._boosts[term] * frequency_factor
        # Among equal weights, longer terms come first, because they are more likely to be rare.
        heaviest = sorted(weights, key=lambda term: (-weights[term], -len(term)))
        # Each kind has its own limit, or a few lines of Chinese would push out the words of the code that they quote.
        kept = set(islice(filter(str.isascii, heaviest), _MAX_TERMS))
        kept.update(islice(filterfalse(str.isascii, heaviest), _MAX_TERMS))
        return {term: weights[term] for term in heaviest if term in kept}

    @cached_property
    def names(self) -> dict[str, float]:
        """The weight of each word that may be an identifier of the project. Those in the title come first."""
        totals: dict[str, float] = {}
        for match in _IDENTIFIER.finditer(self.text):
            if weight := self._name_weight(match):
                totals[match[0]] = totals.get(match[0], 0) + weight
        # A name that the question's own example defines is not the project's.
        for defined, assigned in _DEFINITION_OR_ASSIGNMENT.findall(self.text):
            own_name = defined or assigned
            if own_name not in self.title:
                totals.pop(own_name, None)
        best = sorted(totals, key=lambda name: (name not in self.title, -totals[name]))
        return {name: _dampen(totals[name]) for name in best[:_MAX_NAMES]}

    @cached_property
    def code_names(self) -> list[str]:
        """Those of `names` that are written like code."""
        return [name for name, weight in self.names.items() if weight >= _CODE_NAME_WEIGHT]

    @cached_property
    def mentions(self) -> list[Mention]:
        """The stack frames, innermost first, and then the other paths that the question names."""
        mentions = mentions_in(self.text)
        if self.is_short and self.is_one_word:
            # A single word may be a file without an extension, such as Gemfile.
            parts = path_parts(self.text)
            already_understood = any(mention.line or mention.parts == parts for mention in mentions)
            if parts and not already_understood:
                return [Mention(parts)]
        return mentions

    @cached_property
    def dotted_names(self) -> list[tuple[str, ...]]:
        """The lower-case parts of each name such as shop.cart.total or shop::Cart."""
        distinct = list(dict.fromkeys(_DOTTED_NAME.findall(self.text)))
        return [tuple(re.split(r"\.|::", name.lower())) for name in distinct[:_MAX_DOTTED_NAMES]]

    @cached_property
    def phrases(self) -> list[str]:
        """The question's four-word phrases, which may be part of a message that the code prints.

        Those from lines that look like pasted output come first.
        """
        ngrams = dict.fromkeys(ngram for run in _RUN_OF_WORDS.findall(self.text) for ngram in _word_ngrams(run))
        informative = [phrase for phrase in ngrams if len(terms_in(phrase)) >= _MIN_PHRASE_TERMS]
        quoted_text = "\n".join(filter(_QUOTED_LINE.search, self.text.split("\n")))
        return sorted(informative, key=lambda phrase: phrase not in quoted_text)[:_MAX_PHRASES]

    @cached_property
    def options(self) -> list[str]:
        """The command-line flags and hyphenated names in the title, which code would contain verbatim."""
        return _OPTION.findall(self.title)[:_MAX_OPTIONS]

    @cached_property
    def requested_roles(self) -> set[str]:
        """The file roles other than source that the question asks for."""
        if not self.is_short:
            # A bug report mentions tests and docs without asking for them.
            return set()
        return {role for role, pattern in _ROLE_REQUESTS.items() if pattern.search(self.text)}

    def word_for(self, term: str) -> str:
        """Returns a term as the question first wrote it, before stemming."""
        return self._words_by_term.get(term, term)

    @cached_property
    def _words_by_term(self) -> dict[str, str]:
        words_by_term: dict[str, str] = {}
        for word in _WORD_OUTSIDE_ASCII.findall(self.text):
            # A pair of Chinese characters is a word already, and the run that it comes from is a sentence.
            words_by_term |= {term: word for term in terms_in(word) if term.isascii() or len(term) > 2}
        for word in map(bytes.decode, dict.fromkeys(words(self.text))):
            for name in (*parts_of_name(word), word):
                if term := term_of_name(name):
                    words_by_term.setdefault(term, name)
        return words_by_term

    def _name_weight(self, match: re.Match[str]) -> float:
        """Returns how much one occurrence of a word suggests that it is an identifier."""
        word = match[0]
        start, end = match.span()
        char_before = self.text[max(start - 1, 0) : start]
        char_after = self.text[end : end + 1]
        is_punctuated_like_code = char_before in (".", "`") or char_after in ("(", "`")
        if is_punctuated_like_code or _SNAKE_OR_CAMEL_CASE.search(word) or word == self.text:
            return _CODE_NAME_WEIGHT
        is_in_title = start < len(self.title)
        is_capitalized_mid_line = word[0].isupper() and char_before == " "
        return _POSSIBLE_NAME_WEIGHT if is_in_title or is_capitalized_mid_line else 0

    @cached_property
    def _boosts(self) -> dict[str, float]:
        """Each term's weight before its frequency is counted."""
        in_backticks = terms_in(" ".join(_IN_BACKTICKS.findall(self.text)))
        in_identifiers = terms_in(" ".join(self.code_names))
        in_prose = terms_in(_CODE_BLOCK.sub(" ", self.text))
        boosts = {}
        for term in terms_in(self.text):
            boost = _BUG_REPORT_TERM_BOOST if term in _BUG_REPORT_TERMS else 1
            if term in in_backticks:
                boost *= _BACKTICKS_BOOST
            if term in in_identifiers:
                boost *= _IDENTIFIER_BOOST
            if term not in in_prose:
                boost *= _ONLY_IN_CODE_BLOCKS_BOOST
            boosts[term] = boost
        return boosts


def _dampen(total: float) -> float:
    return total if total <= 1 else 1 + _REPEATED_NAME_RATE * math.log(total)


def _word_ngrams(run: str) -> list[str]:
    run_words = run.split(" ")
    starts = range(len(run_words) - _PHRASE_WORDS + 1)
    return [" ".join(run_words[start : start + _PHRASE_WORDS]) for start in starts]
