"""Handing a job to another model."""

import json
import os
import re
import signal
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from repomcp_site.cli.output import JsonFlag, Output, command, say
from repomcp_site.go.driver import Failure
from repomcp_site.go.results import attempt, result_of
from repomcp_site.install.database import prepare_database
from repos.checkout.encodings import decode, displayable
from sessions.models import Run
from sessions.runs.planning import find_or_create_run

go = typer.Typer()

MAX_PROMPT_BYTES = 200_000

progress = partial(say, aside=True)


class DriverName(StrEnum):
    MANUAL = "manual"
    CODEX = "codex"
    CLAUDE = "claude"
    CHATGPT = "chatgpt"


@go.callback(invoke_without_command=True)
def hand_over(
    context: typer.Context,
    request_id: Annotated[str, typer.Option(metavar="ID", help="Yours to choose. No id is ever sent twice.")] = "",
    repository: Annotated[str, typer.Option(metavar="REPO", help="Its name, or a worktree's path.")] = "",
    task: Annotated[str, typer.Option(help="Bound, if the checkout has no task yet.")] = "",
    kind: Annotated[Run.Kind | None, typer.Option(help="What the model is to do.")] = None,
    prompt_file: Annotated[str, typer.Option(metavar="FILE", help="The job in your words; - is standard input.")] = "",
    driver: Annotated[DriverName | None, typer.Option(help="How the prompt travels; by default manual.")] = None,
    base_ref: Annotated[str, typer.Option(help="A review's base; by default the default branch.")] = "",
    head_ref: Annotated[str, typer.Option(help="A review's head; by default HEAD.")] = "",
    execute: Annotated[bool, typer.Option("--exec", help="Let a code run use sandboxed commands.")] = False,
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="Run after a code run. Repeatable.")] = None,
    timeout: Annotated[float, typer.Option(min=0, max=86400, metavar="S", help="How long to wait.")] = 3600,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a run, without sending again.")] = False,
    effort: Annotated[str, typer.Option(help="The reasoning effort, as the driver's own program names it.")] = "",
    connector: Annotated[str, typer.Option(help="The connector's name in ChatGPT; by default repomcp.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Hand a review, a design or a coding job to another model, wait for its report, and print one line of JSON."""
    if context.invoked_subcommand:
        return
    # A path must mean the same to a resume from another folder.
    place = os.path.abspath(os.path.expanduser(repository)) if re.match(r"[/~]|\.\.?(/|$)", repository) else repository
    given: dict[str, Any] = {
        "repository": place,
        "task": task,
        "kind": kind,
        "prompt": prompt_file,
        "driver": driver,
        "exec": execute,
    }
    given |= {"base_ref": base_ref, "head_ref": head_ref, "check": check, "effort": effort, "connector": connector}
    given = {name: value for name, value in given.items() if value}
    if problem := _misuse(request_id, given, resume, timeout):
        raise typer.BadParameter(problem)

    def run_call() -> None:
        from repomcp_site.go.conductor import Conductor, sole_conductor

        prompt = {"prompt": _read_prompt(prompt_file)} if prompt_file else {}
        with sole_conductor(run := find_or_create_run(request_id, {**given, **prompt}, resuming=resume)):
            conductor = Conductor(run, progress, timeout)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: conductor.interrupted.set())
            conductor.run_call(resuming=resume)

    prepare_database()
    result, exit_code = attempt(request_id, kind, run_call, progress)
    say(json.dumps(result))
    raise typer.Exit(exit_code)


@command(go)
def cancel(request_id: Annotated[str, typer.Argument(metavar="ID")]) -> Output:
    """Give up an unresolved run, and clean up after it. Its id stays used."""
    from repomcp_site.go.conductor import Conductor, sole_conductor

    if (run := Run.objects.filter(request_id=one_line(request_id)).first()) is None:
        raise Refusal(Code.NOT_FOUND, f"There is no run {quoted(request_id)}. The admin lists them.")
    with sole_conductor(run):
        Conductor(run, progress).cancel()
    return Output(result_of(run), "The run is over." + f" Its report is {run.output_file}" * bool(run.verdict))


@command(go, needs_database=False)
def probe() -> Output:
    """Check that the chatgpt driver finds its way round ChatGPT's page, without changing it."""
    from repomcp_site.go.chatgpt import driver

    try:
        found = driver.probe()
    except Failure as failure:
        return Output({"ok": False, "failure_code": failure.code, "found": {}}, f"{failure.code}: {failure.message}", 1)
    code = None if all(found.values()) else "UI_EFFORT" if found["tools_menu"] else "UI_CONNECTOR"
    text = "\n".join(f"{'found  ' if present else 'MISSING'} {name}" for name, present in found.items())
    return Output({"ok": not code, "failure_code": code, "found": found}, text, int(bool(code)))


def _misuse(request_id: str, given: dict[str, Any], resume: bool, timeout: float) -> str | None:
    if not (0 < len(request_id) <= 200 and request_id.isprintable()):
        return "Give --request-id, of up to 200 printable characters."
    if not resume and not {"repository", "kind", "prompt"} <= given.keys():
        return "Give --repository, --kind and --prompt-file."
    if given.get("kind", "review") != "review" and given.keys() & {"base_ref", "head_ref"}:
        return "--base-ref and --head-ref need --kind review."
    if given.get("kind", "code") != "code" and given.keys() & {"exec", "check"}:
        return "--exec and --check need --kind code."
    if not timeout >= 0 or re.search("[\ud800-\udfff]", json.dumps(given, ensure_ascii=False)):
        return "An argument is not a number, or not text in UTF-8."
    return None


def _read_prompt(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            data = file.read(MAX_PROMPT_BYTES + 1)
    except OSError as error:
        raise Refusal(Code.NOT_FOUND, f"Can't read {quoted(name)} ({error.strerror}). Give a text file.") from None
    if len(data) > MAX_PROMPT_BYTES:
        raise Refusal(Code.TOO_LARGE, f"A prompt may have {MAX_PROMPT_BYTES:,} bytes. Name files; don't paste them.")
    if not (decoded := decode(data)) or not decoded[0].strip() or "\0" in decoded[0]:
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(name)} is empty, or not text. Write the job into it.")
    return displayable(decoded[0]).replace("\r\n", "\n")
