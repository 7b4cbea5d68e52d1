"""What a real job can reach, and how the owner is asked. Every server is one that the test starts."""

import json

import httpx2
import pytest
import trustme

from policies.audit import CLI
from policies.models import AuditEvent
from policies.rules.document import Network
from policies.rules.presets import TEMPLATES
from repos.checkout import registry
from sessions.jobs.execution import running_here
from sessions.models import Approval, Job
from tests.support.agents import CLIENT_OPTIONS, Agent
from tests.support.drafts import open_draft
from tests.support.hosts import OUTSIDE, web_server
from tests.support.local_jobs import finish, local_worker, run, start_server, stop
from tests.support.platforms import needs_private_loopback
from tests.support.programs import eventually, require
from tests.support.servers import cli

SERVE = "python3 -m http.server 3000 --bind 127.0.0.1"
POOL_SIZE = 20
# Uses each of its connections once, and again when the file "go" exists.
POOL = f"""
import http.client, os, sys, time
pool = [http.client.HTTPConnection("localhost", int(sys.argv[1])) for _ in range({POOL_SIZE})]
for padding in ("", "x" * 10_000):
    for connection in pool:
        connection.request("GET", "/", headers={{"Padding": padding}})
        connection.getresponse().read()
    while not os.path.exists("go"):
        time.sleep(0.02)
"""

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture(autouse=True)
def curl():
    require("curl")


@pytest.fixture
def opened(project, settings):
    """Opens a code workspace whose jobs run in this process. A blocked connection does not wait."""
    settings.HOST_WAIT_S = 0

    def open_workspace(allow=(), deny=(), **powers):
        repo = project(policy="coding")
        policy = TEMPLATES["coding"].model_copy(update={"network": Network(allow=list(allow), deny=list(deny))})
        registry.set_policy(repository=repo.record, policy=policy, actor=CLI)
        return repo, Agent("developer").code(repo.record, exec=True, **powers)

    with local_worker():
        yield open_workspace


def waiting():
    return cli("approval", "list")


def test_the_policy_and_the_grant_allow_hosts_and_a_denial_wins(opened):
    with web_server() as by_policy, web_server() as by_grant, web_server() as denied:
        repo, space = opened([by_policy.host], [denied.host], hosts=(by_grant.host, denied.host))
        command = f"curl -s {by_policy.url} {by_grant.url} {denied.url}; curl -s --noproxy '*' {by_policy.url}"
        result = run(space, command)
    assert result["output"] == f"hello\nhello\nrepomcp blocked {denied.host}: the policy denies it\n"
    assert result["blocked_hosts"] == [denied.host]
    assert "request_access" not in result["network_note"]
    assert (len(by_policy.seen), denied.seen, waiting()) == (1, [], [])
    hosts = cli("audit", "disclosed", space.agent.session.pk)["hosts"]
    assert {(host["repository"], host["host"]) for host in hosts} == {
        (repo.name, s.host) for s in (by_policy, by_grant)
    }
    assert all(host["sent"] > 50 and host["received"] > 100 for host in hosts)
    assert denied.host in AuditEvent.objects.get(tool="job network", outcome="FORBIDDEN", repository=repo.name).rule


def test_a_connection_waits_for_the_owner(opened, settings):
    settings.HOST_WAIT_S = 200
    repo, space = opened()
    with web_server() as first, web_server() as second:
        started = space.exec(cmd=f"curl -s {first.url}; curl -s {second.url}; curl -s {second.url}")
        [request] = eventually(waiting)
        assert (request["kind"], request["hosts"]) == ("host", [first.host])
        assert request["command"].startswith("curl -s ")
        running = eventually(lambda: space.exec_poll(job_id=started.json["job_id"]).json.get("network_note"))
        assert request["code"] in running
        cli("approval", "approve", request["code"], "--remember")
        [request] = eventually(waiting)
        cli("approval", "deny", request["code"])
        result = finish(space, started)
        assert result["output"].startswith("hello\nrepomcp blocked")
        assert result["blocked_hosts"] == [second.host]
        assert run(space, f"curl -s {second.url}")["output"].endswith("the owner denied it\n")
    assert (second.seen, waiting()) == ([], [])
    assert registry.get_repository(repo.name).policy.document["network"]["allow"] == [first.host]
    assert space.request_access(hosts=[second.host], reason="Again").json == {"state": "denied"}
    assert second.host in space.request_access(hosts=[second.host, "a.test"], reason="With another").text
    assert waiting() == []


def test_a_flood_of_hosts_makes_one_request(opened):
    _, space = opened()
    result = run(space, "curl --parallel 'http://h[1-200].invalid/' 2>/dev/null | sort -u | wc -l")
    assert (result["output"], len(result["blocked_hosts"])) == ("200\n", 50)
    [request] = waiting()
    assert 1 <= len(request["hosts"]) <= 10
    cli("approval", "deny", "--all")


def test_the_model_asks_ahead_and_the_answer_lasts_as_long_as_the_workspace(opened):
    repo, space = opened()
    with web_server(address="127.0.0.1") as database:
        host = f"localhost:{database.port}"
        connect = f"curl -s http://{host}"
        assert run(space, connect)["exit_code"] == 7
        pending = space.request_access(hosts=[host.upper()], reason="Tests need it").json
        assert space.request_access(hosts=[host], reason="Again").json == pending
        cli("approval", "approve", pending["approval_code"])
        assert space.request_access(hosts=[host], reason="Again").json == {"state": "granted"}
        assert run(space, connect)["output"] == "hello\n"
        space.workspace_close()
        grant = cli("grant", "issue", repo.name, "work", "--exec")["grant"]
        assert run(space.agent.open(repo.name, mode="code", write_grant=grant), connect)["exit_code"] == 7


def test_what_no_approval_could_allow_is_refused(opened):
    repo, space = opened(deny=["*.bad.test"])
    assert space.request_access(hosts=["x.bad.test"], reason="r").code == "FORBIDDEN"
    assert "such as pypi.org" in space.request_access(hosts=["https://pypi.org/simple"], reason="r").text
    assert space.request_access(reason="r").code == "INVALID_ARGUMENT"
    for without_port in ("localhost", "[::1]", OUTSIDE):
        assert "HOST:PORT" in space.request_access(hosts=[without_port], reason="r").text
    assert space.agent.open(repo.name).request_access(hosts=["a.test"], reason="r").code == "FORBIDDEN"
    assert not Approval.objects.waiting().exists()


def test_the_whole_network_still_obeys_a_denial(opened):
    with web_server() as other, web_server() as denied:
        _, space = opened(deny=[denied.host], network=True)
        assert run(space, f"curl -sf {other.url} {denied.url}")["output"] == "hello\n"
        assert run(space, f"curl -sf --noproxy '*' {denied.url}")["exit_code"] == 7


def test_with_the_whole_network_but_for_a_denial_a_local_port_must_be_asked_for(opened):
    _, space = opened(deny=["bad.test"], network=True)
    with web_server(address="127.0.0.1") as database:
        pending = space.request_access(hosts=[f"localhost:{database.port}"], reason="r").json
        cli("approval", "approve", pending["approval_code"])
        assert run(space, f"curl -s localhost:{database.port}")["output"] == "hello\n"


@pytest.mark.slow
@needs_private_loopback
def test_a_jobs_connections_to_a_local_port_outlast_the_other_jobs(opened):
    with web_server(address="127.0.0.1") as database:
        repo, space = opened([f"localhost:{database.port}"])
        repo.write({"pool.py": POOL})
        other = start_server(space)
        started = space.exec(cmd=f"python3 pool.py {database.port}")
        eventually(lambda: len(database.seen) == POOL_SIZE)
        stop(space, other)
        repo.write({"go": ""})
        assert finish(space, started)["exit_code"] == 0
    # The second round's requests are the long ones.
    eventually(lambda: cli("audit", "disclosed", space.agent.session.pk)["hosts"][0]["sent"] > POOL_SIZE * 10_000)


@pytest.mark.slow
def test_a_job_that_waits_for_a_host_ends_cleanly_when_its_repository_is_removed(opened, settings):
    settings.HOST_WAIT_S = 200
    repo, space = opened()
    with web_server() as server:
        space.exec(cmd=f"curl -s {server.url}")
        eventually(waiting)
        registry.remove(repository=repo.record, actor=CLI)
        eventually(lambda: not running_here)


def test_the_owners_certificates_and_mirrors_reach_the_job_without_credentials(opened, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "company.crt")
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.npmrc").write_text("registry = https://me:MARKER@npm.test/\r\n//npm.test/:_authToken=MARKER\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "company.crt"))
    monkeypatch.setenv("https_proxy", "http://me:MARKER@proxy.invalid")
    monkeypatch.setenv("no_proxy", OUTSIDE)
    with web_server(certificate=authority.issue_cert(OUTSIDE)) as secure:
        _, space = opened([secure.host])
        output = run(space, f"curl -sS {secure.url}; echo $npm_config_registry; env | grep -c MARKER")["output"]
    assert output == "hello\nhttps://npm.test/\n0\n"


def test_our_own_listeners_are_out_of_reach_even_if_allowed(server, running):
    ports = (server.runtime.port, server.runtime.admin_port)
    hosts = [f"{name}:{port}" for name in ("127.0.0.1", "localhost", "0.0.0.0") for port in ports]
    _, space = running(hosts=tuple(hosts))
    urls = " ".join(f"http://{host}/health" for host in hosts)
    output = space.exec(cmd=f"curl -s --noproxy '' {urls}; curl -s {urls}", wait_s=45).json["output"]
    assert output == "".join(f"repomcp blocked {host}: it is repomcp itself\n" for host in hosts)


@needs_private_loopback
def test_a_workspaces_jobs_share_a_loopback_that_no_other_has(project):
    repo = project(policy="coding")
    with local_worker():
        spaces = {name: open_draft(repo, name, "--exec") for name in ("one", "two", "idle")}
        jobs = {}
        for name in ("one", "two"):
            jobs[name] = spaces[name].exec(cmd=f"cd /tmp; echo {name} > who; {SERVE}", background=True).json["job_id"]
        for name, job_id in jobs.items():
            eventually(lambda: spaces[name].exec_poll(job_id=job_id).json["ports"] == [3000])  # noqa: B023
            fetched = run(spaces[name], "curl -s localhost:3000/who; curl -s --noproxy '' 127.0.0.1:3000/who; sleep .4")
            assert (fetched["output"], fetched["ports"]) == (f"{name}\n{name}\n", [])
        assert run(spaces["idle"], "curl -s localhost:3000/who")["exit_code"] == 7

        [link] = Job.objects.get(pk=jobs["two"]).network["ports"]
        url = httpx2.URL(link["url"])
        assert url.host not in json.dumps(spaces["two"].exec_poll(job_id=jobs["two"]).json)
        with httpx2.Client(base_url=f"http://127.0.0.1:{url.port}", **CLIENT_OPTIONS) as browser:
            assert browser.get("/who", headers={"Host": url.netloc.decode()}).text == "two\n"
            assert browser.get("/who").status_code == 404
            assert finish(spaces["two"], spaces["two"].exec_cancel(job_id=jobs["two"]))["ports"] == []
            with pytest.raises(httpx2.ConnectError):
                browser.get("/who", headers={"Host": url.netloc.decode()})
