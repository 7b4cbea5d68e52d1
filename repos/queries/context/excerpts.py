"""The lines of a ranked file that matter, and a few words on why it was picked."""

from heapq import nlargest

from repos.checkout.document import Document
from repos.index.analysis import Structure
from repos.index.terms import terms_in
from repos.parsing.outline import CALLABLE, enclosing
from repos.queries.context.candidates import Candidate
from repos.queries.context.clues import files_meant
from repos.queries.context.question import Question
from repos.queries.context.ranking import Ranking

_REASONS = {"traceback": "in the traceback", "named": "named", "module": "module named", "message": "holds the message"}
_PLACES = 3
_HEAD_LINES = 2
_SMALL_PLACE_LINES = 8
_BETWEEN_FUNCTIONS = 0.6


def reason(ranking: Ranking, candidate: Candidate) -> str:
    facts = [words for signal, words in _REASONS.items() if candidate.signals[signal] > 0.3]
    facts += [f"defines {' '.join(candidate.defines[:2])}"] if candidate.defines else []
    if len(facts) < 2:
        matches, question = ranking.matches, ranking.question
        held = {
            term: weight * matches.rarity[term]
            for term, weight in question.terms.items()
            if candidate.path in matches.counts[term]
        }
        words = dict.fromkeys(question.word_for(term) for term in nlargest(3, held, key=held.__getitem__))
        facts.append(f"mentions {' '.join(words)}" if held else "its path matches")
    return "; ".join(facts[:3])


def chosen_lines(ranking: Ranking, candidate: Candidate, document: Document, budget: int) -> list[int]:
    symbols = candidate.structure.symbols if candidate.structure else []
    places = _places(ranking, candidate)[:_PLACES] or [(1, len(document.lines), 1)] * (not symbols)
    starts, chosen = {symbol.first for symbol in symbols}, set[int]()
    for number, (first, last, focus) in enumerate(places):
        left, last = budget - len(chosen), min(last, len(document.lines))
        room = left if number == len(places) - 1 else max(left * 2 // 3, _SMALL_PLACE_LINES)
        if left >= 4 or not chosen:
            head = _HEAD_LINES if first in starts else 0
            chosen.update(_within(ranking, document, range(first, last + 1), focus, min(room, left), head))
    # Whoever asks for a file or a class by name wants to know what is in it.
    asked = ranking.question.text
    members = [each.line for each in symbols if not places or each.owner.rpartition(".")[2] == asked]
    chosen.update([line for line in members if line not in chosen][: max(budget - len(chosen), 0)])
    return sorted(line for line in chosen if line <= len(document.lines))


def _places(ranking: Ranking, candidate: Candidate) -> list[tuple[int, int, int]]:
    """Ranges of lines, best first, each perhaps with the line to look at."""
    if (structure := candidate.structure) is None:
        return []
    question, places = ranking.question, []
    mentions = [each for each in question.mentions if candidate.path in files_meant(ranking.corpus, each)]
    if mentions and not mentions[0].line and len(question.text.split()) == 1:
        return []
    for line in (each.line for each in mentions if each.line):
        around = enclosing(structure.symbols, line)
        whole = around is not None and around.kind in CALLABLE
        places.append((around.first, around.last, line) if around and whole else (max(line - 5, 1), line + 5, line))
    spans = _best_spans(question, candidate, structure)
    return [*places[:2], *((*span, 0) for span in spans if all(span[0] != place[0] for place in places[:2]))]


def _best_spans(question: Question, candidate: Candidate, structure: Structure) -> list[tuple[int, int]]:
    functions = {(symbol.first, symbol.last) for symbol in structure.symbols if symbol.kind in CALLABLE}
    preamble_ends = min((symbol.first for symbol in structure.symbols if symbol.kind != "module"), default=0)
    scores: dict[tuple[int, int], float] = {}
    for number, score in candidate.passages.items():
        first, last, _ = structure.passages[number]
        # The licence and the imports hold every word, and answer nothing.
        if last > preamble_ends:
            worth = 1 if (first, last) in functions or not functions else _BETWEEN_FUNCTIONS
            scores[max(first, preamble_ends), last] = score * worth
    top = max(scores.values(), default=0)
    for rank, name in enumerate(candidate.defines[:2]):
        named = [symbol for symbol in structure.symbols if symbol.name == name]
        # A class comes before its constructors.
        for symbol in nlargest(1, named, key=lambda s: (s.kind == "class", scores.get((s.first, s.last), 0))):
            span = (symbol.first, symbol.last if symbol.kind != "class" else min(symbol.last, symbol.line + 12))
            scores[span] = scores.get(span, 0) + (top + 1) * (1 if name in question.title else 0.4) / (1 + rank)
    best = max(scores.values(), default=0)
    return [span for span in nlargest(_PLACES, scores, key=scores.__getitem__) if scores[span] >= best / 2]


def _within(ranking: Ranking, document: Document, span: range, focus: int, room: int, head: int) -> list[int]:
    """The whole span if it fits; else its head, and the stretch that matches best."""
    if len(span) <= room:
        return list(span)
    width, start, last = max(room - head, 1), span.start + head, span.stop - 1
    if not focus:
        weights, rarity = ranking.question.terms, ranking.matches.rarity
        lines = document.lines[start - 1 : min(last, start + 600)]
        worth = [
            sum(weights[term] * rarity[term] for term in terms_in(line[:300]) if term in weights) for line in lines
        ]
        focus = (
            start + width // 2 + max(range(max(len(worth) - width, 0) + 1), key=lambda at: sum(worth[at : at + width]))
        )
    start = max(start, min(focus - width // 2, last - width + 1))
    return [*span[:head], *range(start, min(start + width, last + 1))]
