"""Tool arguments made from the schemas, and malformed JSON-RPC, OAuth and WebSocket messages."""

from collections import Counter

from mcpapi.catalog import TOOLS
from tests.support.bad_input import FILES, BadInput
from tests.support.checkouts import Repo, registered
from tests.support.servers import serving

# Then a new repository and session, so that the files and workspaces that the inputs make don't pile up.
_ROUND = 2500


def measure(report, folder, options):
    seen, faults = Counter(), []
    with serving(REPOMCP_APPROVAL_WAIT_S="0") as server:
        server.expects_errors = True
        for start in range(0, options.inputs, _ROUND):
            repo = registered(Repo.create(folder / f"project{start}", FILES), "coding")
            sender = BadInput(server, repo, options.seed + start)
            for _ in range(min(_ROUND, options.inputs - start) // 50):
                try:
                    sender.send(50)
                except AssertionError as fault:
                    faults.append(fault)
                    print(str(fault)[:1500], flush=True)
            seen += sender.seen
            sender.leave()
    print(
        server.output[server.output.find("Traceback") :][:6000]
        * ("Traceback" in server.output or " ERROR " in server.output),
        end="",
    )
    served = sum(count for (name, code), count in seen.items() if name in TOOLS and code == "ok")
    report.bar(
        "bad inputs that gave a 500 or an internal error",
        len(faults),
        at_most=0,
        detail=f"[{served:,} tool calls succeeded]",
    )
    report.bar(
        "errors in the server's log", server.output.count(" ERROR ") + server.output.count("Traceback"), at_most=0
    )
    report.bar("tool calls that got through, % of all inputs", 100 * served / options.inputs, at_least=10)
