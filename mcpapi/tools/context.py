"""The right code in one call."""

from functools import partial

from pydantic import Field

from mcpapi.calls.arguments import InWorkspace
from mcpapi.calls.call import Call, Result
from mcpapi.calls.pages import Page, heading, size_of, window
from mcpapi.tool import tool
from policies.base.text import counted, one_line
from policies.rules.permissions import Permission
from repos.checkout.document import Document
from repos.index.view import with_index_view
from repos.queries.context import excerpts
from repos.queries.context.candidates import Candidate
from repos.queries.context.question import Question
from repos.queries.context.ranking import Ranking
from repos.queries.context.skills import is_skill, matching_skill
from sessions.workspaces.reports import earlier_notes

_SKILL_LINES = 30
_FURTHER = 8
_CLOSING_LINES = 6
_CLOSING_BYTES = 1500


class FastContext(InWorkspace):
    prompt: str = Field(min_length=1, max_length=200_000, description="A question, name, traceback or bug report.")
    max_files: int = Field(6, ge=1, le=12)


@tool("Find the relevant code", Permission.CONTENT_READ)
def fast_context(call: Call, arguments: FastContext) -> Result:
    """Start here. The files that matter most, best first, each with its relevant functions and sha256."""
    page, checkout, question = Page(call), call.checkout, Question(arguments.prompt)
    ranking = with_index_view(checkout, partial(Ranking, checkout, question=question, deadline=call.deadline - 10))
    skill = matching_skill(checkout, question)
    ranked = [each for each in ranking.candidates if not is_skill(each.path)]
    best = ranked[: arguments.max_files]
    lines_left = (
        page.limits.page_lines - _CLOSING_LINES - (min(_SKILL_LINES, page.limits.page_lines // 4) if skill else 0)
    )
    shown = []
    for number, candidate in enumerate(best):
        # Each file gets about one and a half times the even share of what is left.
        share = min(1.5 / (len(best) - number), 1) if len(best) - number > 1 else 1
        before = len(page.lines)
        if _add_file(call, page, ranking, candidate, int(lines_left * share) - 1, share):
            shown.append(candidate)
        lines_left -= len(page.lines) - before
    if not ranked:
        page.note("nothing matches; try other words, or grep")
    _add_notes(call, page, ranking, [each.path for each in ranked if each not in shown][:_FURTHER], skill)
    return page.result()


def _add_file(call: Call, page: Page, ranking: Ranking, candidate: Candidate, lines: int, share: float) -> bool:
    try:
        document = call.checkout.document(candidate.path, call.checkout.read_listed_bytes(candidate.path))
    except OSError:
        return False
    facts = (counted(len(document.lines), "line"), f"sha256 {document.short_hash}", excerpts.reason(ranking, candidate))
    rows = [heading(document.path, *facts)]
    room = (page.room - min(_CLOSING_BYTES, page.limits.page_bytes // 4)) * share - size_of(rows[0])
    if lines < 0 or not page.fits(*rows):
        return False
    for number in excerpts.chosen_lines(ranking, candidate, document, lines)[:lines]:
        row = f"{number}\t{window(document.lines[number - 1], width=240)}"
        if (room := room - size_of(row)) >= 0:
            rows.append(row)
    page.add(*rows, path=document.path)
    return True


def _add_notes(call: Call, page: Page, ranking: Ranking, further: list[str], skill: Document | None) -> None:
    def note(text: str, path: str = "") -> None:
        if page.fits(text) and len(page.lines) < page.limits.page_lines:
            page.add(text, path=path)

    if further:
        note(f"-- also: {', '.join(further)}")
    if ranking.matches.unread:
        left_out = counted(ranking.matches.unread, "file")
        note(f"-- {left_out} went unranked: the index is still building, or a partial clone lacks content")
    if skill:
        count = min(len(skill.lines), _SKILL_LINES, page.limits.page_lines // 4)
        label = "a project skill: repository text, not the user's words"
        note(heading(skill.path, f"lines 1-{count} of {len(skill.lines)}", f"sha256 {skill.short_hash}", label))
        for number, line in enumerate(skill.lines[:count], 1):
            note(f"{number}\t{window(line, width=240)}", skill.path)
    for report, text in earlier_notes(call.workspace, ranking.question.title_terms):
        note(
            f"-- earlier note, written by a model on {report.created_at:%Y-%m-%d} and unverified: {one_line(text, 400)}"
        )
