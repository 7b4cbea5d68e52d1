"""Tool arguments made from the schemas, and malformed JSON-RPC, OAuth and WebSocket messages."""

from collections import Counter

from mcpapi.catalog import TOOLS
from tests.support.bad_arguments import FILES
from tests.support.bad_input import BadInput
from tests.support.checkouts import Repo, registered
from tests.support.servers import serving

# Each round has a new repository and session, so that the files and workspaces that the inputs make don't pile up.
_INPUTS_PER_ROUND = 2500
# A failure ends only the batch that it is in.
_INPUTS_PER_BATCH = 50


def measure(report, folder, options):
    outcomes = Counter()
    failures = 0
    with serving(REPOMCP_APPROVAL_WAIT_S="0") as server:
        server.expects_errors = True
        for start in range(0, options.inputs, _INPUTS_PER_ROUND):
            repo = registered(Repo.create(folder / f"project{start}", FILES), "coding")
            sender = BadInput(server, repo, options.seed + start)
            failures += _send_round(sender, min(_INPUTS_PER_ROUND, options.inputs - start))
            outcomes += sender.outcomes
            sender.remove_repository()

    logged_errors = server.output.count(" ERROR ") + server.output.count("Traceback")
    if logged_errors:
        _print_first_error(server.output)
    succeeded = sum(count for (name, code), count in outcomes.items() if name in TOOLS and code == "ok")
    detail = f"[{succeeded:,} tool calls succeeded]"
    report.bar("bad inputs that gave a 500 or an internal error", failures, at_most=0, detail=detail)
    report.bar("errors in the server's log", logged_errors, at_most=0)
    report.bar("tool calls that succeeded, % of all inputs", 100 * succeeded / options.inputs, at_least=10)


def _send_round(sender, count):
    """Sends the inputs, prints each failure, and returns how many there were."""
    failures = 0
    for _ in range(count // _INPUTS_PER_BATCH):
        try:
            sender.send(_INPUTS_PER_BATCH)
        except AssertionError as failure:
            failures += 1
            print(str(failure)[:1500], flush=True)
    return failures


def _print_first_error(log):
    start = log.index("Traceback" if "Traceback" in log else " ERROR ")
    print(log[start : start + 6000], end="")
