"""Which project a remote names, however it is spelled. An identity never holds credentials."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

_HOST = re.compile(r"[a-z0-9](?:[a-z0-9._-]{0,250}[a-z0-9])?")
_SEGMENT = re.compile(r"[\w~][\w.~+-]{0,200}|\.\w[\w.+-]{0,200}")
# As people name a second account in their SSH configuration.
_SSH_ALIAS = re.compile(r"(github|gitlab)(?:\.com)?[-_][\w-]+")
_PAGE = re.compile(r"(/[^/]+/[^/]+)/(?:-|pull|tree|blob|issues|commit)/.*")
_SSH_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_SCHEMES = ("https", "http", "ssh", "git", "git+ssh", "ssh+git", "git+https")


@dataclass(frozen=True)
class Identity:
    host: str
    path: str

    @property
    def provider(self) -> str:
        labels = re.split(r"[.-]", self.host)
        by_name = next((name for name in ("github", "gitlab", "gitcafe", "bitbucket") if name in labels), "other")
        return named_hosts().get(self.host) or {"git.cafe": "gitcafe"}.get(self.host, by_name)

    def as_json(self) -> dict[str, str]:
        return {"provider": self.provider, "host": self.host, "path": self.path}

    def is_meant_by(self, wanted: "Identity") -> bool:
        """With no host, what is wanted may still start with one."""
        if wanted.host:
            return (self.host, self.path.lower()) == (wanted.host, wanted.path.lower())
        return wanted.path.lower() in (self.path.lower(), f"{self.host}/{self.path}".lower())


def named_hosts() -> dict[str, str]:
    """The self-hosted forges that the owner has named."""
    pairs = (pair.strip().lower().partition("=") for pair in os.environ.get("REPOMCP_FORGE_HOSTS", "").split(","))
    theirs = {
        os.environ.get(name, "").lower(): kind for name, kind in (("GH_HOST", "github"), ("GITLAB_HOST", "gitlab"))
    }
    found = {**theirs, **{host: kind for host, _, kind in pairs}}
    return {host.rpartition("://")[2].strip("/"): kind for host, kind in found.items() if host and kind}


def parse_remote(url: str) -> Identity | None:
    """None for a local path, or for anything that can't be told from a credential."""
    scheme, separator, rest = url.strip().partition("://")
    if separator and scheme.lower() not in _SCHEMES:
        return None
    credentials, _, rest = (rest if separator else scheme).rpartition("@")
    if re.search(r"[/?#]", credentials):
        return None
    place, divider, path = rest.partition("/" if separator else ":")
    host, _, port = place.lower().partition(":")
    host = _SSH_HOSTS.get(host, host.removeprefix("www."))
    host = f"{alias[1]}.com" if (alias := _SSH_ALIAS.fullmatch(host)) else host
    project = _project_path(path)
    return (
        Identity(host, project)
        if divider and _HOST.fullmatch(host) and project and (port.isdigit() or not port)
        else None
    )


def parse_wanted(text: str) -> Identity | None:
    """A remote, owner/name, or host/owner/name."""
    text = _PAGE.sub(r"\1", text.strip().removeprefix("www."))
    if remote := parse_remote(re.sub(r"^([\w.-]+:\d+/.+/)", r"https://\1", text.strip())):
        return remote
    path = _project_path(text.strip())
    return Identity("", path) if "/" in path else None


def remotes_in(config: Mapping[str, str]) -> dict[str, Identity | None]:
    rewrites = {
        start: key[4:].rpartition(".")[0] for key, start in config.items() if re.fullmatch(r"url\..*\.insteadof", key)
    }
    found = {}
    for key, url in config.items():
        if named := re.fullmatch(r"remote\.([\w.-]{1,100})\.url", key):
            start = max((each for each in rewrites if url.startswith(each)), key=len, default=None)
            found[named[1]] = parse_remote(rewrites[start] + url[len(start) :] if start else url)
    return found


def _project_path(path: str) -> str:
    path = re.split(r"[?#]", path)[0].strip("/")
    path = path[:-4] if path.lower().endswith(".git") else path
    return path if all(map(_SEGMENT.fullmatch, path.split("/"))) else ""
