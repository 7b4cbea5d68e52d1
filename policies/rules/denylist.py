"""Names that no policy can admit."""

import re

from policies.base.paths import fold

VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})
SECRET_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".gcloud", ".terraform.d"})
DENIED_FOLDERS = VERSION_CONTROL | SECRET_FOLDERS
EXAMPLE_SUFFIXES = (".example", ".sample", ".template", ".tmpl", ".dist")
STAGING_PREFIX = ".repomcp-"

_SECRET_FILE = re.compile(
    r"""
      \.env(\..*)? | \.(envrc|npmrc|pypirc|netrc|pgpass|s3cfg|boto|vault-token|git-credentials|htpasswd)
    | id_(rsa|dsa|ecdsa|ed25519).*
    | credentials(\.json)?
    | secrets?\.(ya?ml|json|toml|ini|env|txt|xcconfig|plist)
    | (.*[-_.])?service[-_]?account.*\.json
    | local\.settings\.json
    | kubeconfig(\.ya?ml)?
    | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keychain(-db)?|tfstate(\.backup)?|tfvars(\.json)?)
    """,
    re.VERBOSE,
)


def denied_folder(path: str) -> str | None:
    """The first part of the path that is a denied folder, or one of our own half-written files."""
    parts = fold(path).split("/")
    return next((part for part in parts if part in DENIED_FOLDERS or part.startswith(STAGING_PREFIX)), None)


def is_secret_file(path: str) -> bool:
    """By name. An example of a secret file counts too, because people fill those in."""
    name = fold(path.rpartition("/")[2])
    while not _SECRET_FILE.fullmatch(name):
        if not name.endswith(EXAMPLE_SUFFIXES):
            return False
        name = name.rpartition(".")[0]
    return True
