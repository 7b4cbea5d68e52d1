"""How the parts of a running service are doing."""

from dataclasses import dataclass

from django.conf import settings

from repomcp_site.runtime import Runtime
from repomcp_site.worker.running import worker_is_running
from repos.sandbox.choice import sandbox_problem


@dataclass(frozen=True)
class Part:
    name: str
    state: str
    detail: str


def health(runtime: Runtime) -> list[Part]:
    broker, problem = "Redis" if settings.REDIS_URL else "the embedded broker", sandbox_problem()
    return [
        Part("Worker", "healthy" if worker_is_running() else "down", f"Runs jobs and asks forges, through {broker}."),
        Part("Sandbox", "down" if problem else "healthy", problem or "Confines commands and checks."),
    ]
