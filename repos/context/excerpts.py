"""The lines of a ranked file that matter, and a few words on why it was picked."""

from heapq import nlargest

from repos.context.candidates import Candidate
from repos.context.clues import files_meant
from repos.context.ranking import Ranking
from repos.document import Document
from repos.index.terms import terms_in
from repos.symbols.outline import CALLABLE, enclosing

_REASONS = {"traceback": "in the traceback", "named": "named", "module": "module named", "message": "holds the message"}
_PLACES = 3
_HEAD_LINES = 2
_SMALL_PLACE_LINES = 8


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
    chosen: set[int] = set()
    places = _places(ranking, candidate)[:_PLACES] or [(1, len(document.lines), 0)]
    for number, (first, last, focus) in enumerate(places):
        left, last = budget - len(chosen), min(last, len(document.lines))
        room = left if number == len(places) - 1 else max(left * 2 // 3, _SMALL_PLACE_LINES)
        if left >= 4 or not chosen:
            chosen.update(_within(ranking, document, first, last, focus, min(room, left)))
    return sorted(chosen)


def _places(ranking: Ranking, candidate: Candidate) -> list[tuple[int, int, int]]:
    """Ranges of lines, best first, each perhaps with the line to look at."""
    if (structure := candidate.structure) is None:
        return []
    places = []
    for mention in ranking.question.mentions:
        if mention.line and candidate.path in files_meant(ranking.corpus, mention):
            around = enclosing(structure.symbols, mention.line)
            whole = around is not None and around.kind in CALLABLE
            places.append(
                (around.first, around.last, mention.line)
                if around and whole
                else (max(mention.line - 5, 1), mention.line + 5, mention.line)
            )
    top = max(candidate.passages.values(), default=0)
    scores = {tuple(structure.passages[number][:2]): score for number, score in candidate.passages.items()}
    for rank, name in enumerate(candidate.defines[:2]):
        named = [symbol for symbol in structure.symbols if symbol.name == name]
        for symbol in nlargest(1, named, key=lambda each: scores.get((each.first, each.last), 0)):
            span = (symbol.first, symbol.last if symbol.kind != "class" else min(symbol.last, symbol.first + 12))
            in_title = name in ranking.question.title
            scores[span] = scores.get(span, 0) + (top + 1) * (1 if in_title else 0.4) / (1 + rank)
    best = max(scores.values(), default=0)
    ranked = [span for span in nlargest(_PLACES, scores, key=scores.__getitem__) if scores[span] >= best / 2]
    return [
        *places[:2],
        *((first, last, 0) for first, last in ranked if all(first != place[0] for place in places[:2])),
    ]


def _within(ranking: Ranking, document: Document, first: int, last: int, focus: int, room: int) -> list[int]:
    """The whole range if it fits; else its head, and the stretch that matches best."""
    if last - first < room:
        return list(range(first, last + 1))
    width, start = max(room - _HEAD_LINES, 1), first + _HEAD_LINES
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
    return [*range(first, first + _HEAD_LINES), *range(start, min(start + width, last + 1))]
