"""Prompts that a user picks in their client. They hold no repository text and give no authority."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from mcpapi.calls.request import authenticated_request
from policies.base.text import one_line, quoted
from policies.rules.permissions import Permission

Context = ServerRequestContext[Any, Any]


class _Argument(NamedTuple):
    description: str
    # The text that takes the argument's place when the user leaves it out.
    fallback: str


_ARGUMENTS = {
    "repository": _Argument(
        "A registered repository's name.", "(the one from repository_list; ask me if there are several)"
    ),
    "base_ref": _Argument("What the branch will be merged into.", "(the default_branch from repository_info)"),
}


@dataclass(frozen=True)
class Prompt:
    """A prompt, whose arguments are the `{name}` placeholders in its template. All of them are optional."""

    name: str
    title: str
    description: str
    template: str

    @cached_property
    def listing(self) -> types.Prompt:
        """The prompt's entry in the reply to prompts/list."""
        arguments = [
            types.PromptArgument(name=name, description=_ARGUMENTS[name].description) for name in self.argument_names
        ]
        return types.Prompt(name=self.name, title=self.title, description=self.description, arguments=arguments)

    @property
    def argument_names(self) -> list[str]:
        return [name for name in _ARGUMENTS if f"{{{name}}}" in self.template]

    def render(self, arguments: dict[str, str]) -> str:
        """Returns the template with each argument quoted in its place. Raises an MCPError for an unknown argument."""
        if unknown := arguments.keys() - set(self.argument_names):
            valid = ", ".join(self.argument_names)
            problem = f"There is no argument {quoted(min(unknown))}. The valid ones: {valid}."
            raise MCPError(types.INVALID_PARAMS, problem)
        values = {name: argument.fallback for name, argument in _ARGUMENTS.items()}
        for name, value in arguments.items():
            if value:
                values[name] = json.dumps(one_line(value, 1000), ensure_ascii=False)
        return self.template.format(**values)


_FINISHING_A_DRAFT = (
    "A draft is your own copy of my working tree, and I land it myself. Git is read-only for you, so don't commit, "
    "branch or push. Run verify_project, and call finish with a summary and a commit_message. Then call draft_status "
    "with wait_s for my comments, and finish again once you have dealt with them."
)

PROMPTS = {
    prompt.name: prompt
    for prompt in (
        Prompt(
            "review_branch",
            "Review this branch",
            "A review of the branch's commits, with a verdict.",
            'Review my branch with repomcp. Call workspace_open with repository {repository}, mode "review", base_ref '
            '{base_ref} and head_ref "HEAD". Read git_diff to its end, and the code around each change. Look for bugs, '
            "security holes and missing tests. Then call finish with ship or no-ship and your findings, worst first, "
            "each with its file and line, and show them to me.",
        ),
        Prompt(
            "explain_codebase",
            "Explain this codebase",
            "What it does, how it is laid out, and where to start reading.",
            "Explain this codebase with repomcp. Call workspace_open with repository {repository} and read its "
            "overview. Use fast_context and symbols to follow one typical request or command from start to end. Tell "
            "me what the project does, its main parts, how they fit together and how it is tested, naming the files.",
        ),
        Prompt(
            "fix_ci",
            "Fix CI",
            "Find out why this branch's checks fail, and fix that.",
            "Fix this branch's CI with repomcp. Call workspace_open with repository {repository}, then forge_report "
            "for the failing checks, and fast_context with the error. Once you know the cause, call workspace_open "
            'with mode "draft", a short task name and a reason, and tell me the approval code if there is one. Make '
            "the smallest change that fixes the cause. Don't weaken a test to make it pass. " + _FINISHING_A_DRAFT,
        ),
        Prompt(
            "make_change",
            "Make a change",
            "Work in a draft, which you review and land.",
            "Make the change that I describe, with repomcp; if I have described none, ask me. Call workspace_open with "
            'repository {repository}, mode "draft", a short task name and a reason, and tell me the approval code if '
            "there is one. Start with fast_context, and add tests for what you change. " + _FINISHING_A_DRAFT,
        ),
    )
}


async def list_prompts(context: Context, params: types.PaginatedRequestParams | None) -> types.ListPromptsResult:
    """Lists the prompts, or none for a caller without permission to read content."""
    if Permission.CONTENT_READ not in authenticated_request(context).caller.permissions:
        return types.ListPromptsResult(prompts=[])
    return types.ListPromptsResult(prompts=[prompt.listing for prompt in PROMPTS.values()])


async def get_prompt(context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    prompt = PROMPTS.get(params.name)
    if prompt is None:
        raise MCPError(types.INVALID_PARAMS, f"There is no prompt {quoted(params.name)}. Use {', '.join(PROMPTS)}.")
    message = types.PromptMessage(role="user", content=types.TextContent(text=prompt.render(params.arguments or {})))
    return types.GetPromptResult(description=prompt.description, messages=[message])
