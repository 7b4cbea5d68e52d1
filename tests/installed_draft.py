"""Opens, tests and lands a draft with an installed repomcp. `.ci/check-install` runs it in the repository `theirs`.

It imports nothing of this checkout: it uses the command that it is given, and the MCP SDK's client.
"""

import asyncio
import json
import subprocess
import sys

from mcp import Client


def repomcp(*arguments):
    return json.loads(subprocess.check_output([sys.argv[1], *arguments, "--json"]))


async def fix_the_answer(url):
    async with Client(url) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return json.loads(result.content[0].text)

        opened = await call("workspace_open", repository="theirs", mode="draft", task="fix", exec=True)
        workspace = {"workspace_token": opened["workspace_token"]}
        before = await call("verify_project", **workspace)
        assert before["passed"] is False, before
        patch = "--- a/answer.txt\n+++ b/answer.txt\n@@ -1 +1 @@\n-broken\n+fixed\n"
        await call("apply_patch", patch=patch, request_id="1", **workspace)
        after = await call("verify_project", **workspace)
        assert after["passed"] is True, after
        await call("finish", outcome="completed", summary_markdown="Fix the answer", **workspace)


repomcp("policy", "set", "theirs", "coding")
link = repomcp("session", "link", "--role", "developer")
repomcp("draft", "allow", link["id"], "theirs", "--exec")
asyncio.run(fix_the_answer(link["url"]))
repomcp("draft", "land", "theirs", "fix", "--as", "commit")
assert subprocess.check_output(["git", "show", "HEAD:answer.txt"]) == b"fixed\n"
print("A draft was opened, tested and landed.")
