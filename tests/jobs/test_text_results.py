import json

from policies.models import AuditEvent
from tests.support import local_jobs
from tests.support.checkouts import FORGE_TOKEN
from tests.support.hosts import web_server
from tests.support.programs import require

TRACEBACK = 'Traceback:\n  File "a.py", line 1\n\tC:\\x\n'


def test_output_comes_once_as_text_after_the_rest_of_the_json(running_here):
    _, space = running_here({"error.txt": f"{TRACEBACK}{FORGE_TOKEN}\n"})
    request = {"cmd": r"cat error.txt; printf '\033[2J'; exit 1", "request_id": "one"}
    as_json = local_jobs.finish(space, space.exec(**request))
    for reply in (space.exec(**request, as_text=True), space.exec_poll(job_id=as_json["job_id"], as_text=True)):
        first_line, _, rest = reply.ok.partition("\n")
        assert json.loads(first_line) == {name: value for name, value in as_json.items() if name != "output"}
        assert rest == f"== output\n{TRACEBACK}[secret masked]\n\\x1b[2J"
    [source] = AuditEvent.objects.latest("id").sources
    assert (source["kind"], source["name"]) == ("job", as_json["job_id"])


def test_each_check_and_the_diff_get_a_section(running_here):
    checks = [{"id": "fine", "command": "echo good"}, {"id": "bad", "command": "cat error.txt; false"}]
    _, space = running_here({"error.txt": TRACEBACK}, {"checks": checks})
    request = {"changes": [{"op": "write", "path": "b.py", "content": 'x = "1"\n'}], "request_id": "one"}
    local_jobs.finish(space, space.isolated_change(**request))
    first_line, _, rest = space.isolated_change(**request, as_text=True).ok.partition("\n")
    assert [(step["id"], "output" in step) for step in json.loads(first_line)["steps"]] == [
        ("bad", False),
        ("fine", False),
    ]
    assert f"== output of bad\n{TRACEBACK}\n== output of fine\ngood\n\n== diff\n--- /dev/null\n+++ b/b.py\n" in rest
    assert rest.endswith('\n+x = "1"')
    assert AuditEvent.objects.latest("id").paths == ["b.py"]


def test_a_blocked_host_is_in_the_json_and_on_record(running_here, settings):
    require("curl")
    settings.HOST_WAIT_S = 0
    _, space = running_here()
    with web_server() as server:
        job_id = local_jobs.run(space, f"curl -sf {server.url}")["job_id"]
    assert space.exec_poll(job_id=job_id, as_text=True).json["blocked_hosts"] == [server.host]
    assert [source["name"] for source in AuditEvent.objects.latest("id").sources] == [job_id]


def test_a_syntax_warning_is_in_the_json(running_here):
    _, space = running_here()
    changes = [{"op": "write", "path": "b.py", "content": "x = (\n"}]
    [warning] = json.loads(space.isolated_change(changes=changes, as_text=True).lines[0])["warnings"]
    assert warning["path"] == "b.py"
