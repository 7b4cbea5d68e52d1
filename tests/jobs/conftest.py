import pytest

from tests.support.servers import require_sandbox


@pytest.fixture
def running(server, project):
    """A repository, and a workspace that may run commands in it."""
    require_sandbox()

    def make(files=None, policy="coding", repo=None, **powers):
        repo = project(files, policy, repo)
        return repo, server.agent("developer").code(repo.record, **{"exec": True, **powers})

    return make
