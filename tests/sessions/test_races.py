"""Operations that check and then write, or that lock two things. `make test-postgres` runs them there too."""

from policies.audit import CLI
from sessions.workspaces import tasks
from tests.support.agents import Agent
from tests.support.racing import race
from tests.support.servers import require_sandbox


def test_one_task_and_one_request_come_of_many_at_once(project):
    repo = project(policy="coding")
    agent = Agent("developer")
    assert len(set(race(8, lambda _: tasks.bind_task(repository=repo.record, name="work", actor=CLI).pk))) == 1
    asked = race(8, lambda _: agent.call("workspace_open", repository=repo.name, mode="code").json["approval_code"])
    assert len(set(asked)) == 1


def test_jobs_and_edits_in_one_workspace_do_not_deadlock(project, monkeypatch):
    require_sandbox()
    monkeypatch.setattr("repos.system.task_queue._send", lambda *_: None)
    space = Agent("developer").code(project(policy="coding").record, exec=True)

    def work(number):
        if number % 2:
            return {space.write_file(path=f"{number}-{turn}.txt", content="").code for turn in range(6)}
        return {space.exec_cancel(job_id=space.exec(cmd="true", background=True).json["job_id"]).code for _ in range(6)}

    assert set().union(*race(6, work)) == {"ok"}
