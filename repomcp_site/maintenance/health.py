"""How the parts of a running service are doing."""

from dataclasses import dataclass

from django.conf import settings

from policies.base.text import counted
from repomcp_site.install.runtime import Runtime
from repomcp_site.tunnels.program import tunnel_file
from repomcp_site.worker.running import worker_is_running
from repos.index.reader import store_of
from repos.models import Repository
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
        _index(),
        Part("Sandbox", "down" if problem else "healthy", problem or "Confines commands and checks."),
        tunnel_health(runtime),
    ]


def tunnel_health(runtime: Runtime) -> Part:
    if runtime.tunnel == "none":
        return Part("Tunnel", "none", "Only this machine can connect.")
    if runtime.tunnel == "own":
        return Part("Tunnel", "your own", f"Point {runtime.public_origin} at http://127.0.0.1:{runtime.tunnel_port}.")
    return Part("Tunnel", runtime.tunnel_state, runtime.working_tunnel_url or f"See {tunnel_file('tunnel.log')}.")


def _index() -> Part:
    stores = {each.name: store_of(each.location) for each in Repository.objects.filter(enabled=True)[:64]}
    states = {name: store.state() for name, store in stores.items()}
    building = [f"{name}: {stores[name].describe()}." for name, state in states.items() if state == "building"]
    ready = f"Ready for {list(states.values()).count('ready')} of {counted(len(states), 'repository', 'repositories')}."
    return Part("Search index", "building" if building else "healthy", " ".join(building) or ready)
