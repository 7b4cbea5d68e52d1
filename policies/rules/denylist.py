"""The built-in denials: folders and files that no policy can allow."""

import re

from policies.base.paths import fold

VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})
SECRET_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".gcloud", ".terraform.d"})
DENIED_FOLDERS = VERSION_CONTROL | SECRET_FOLDERS
EXAMPLE_SUFFIXES = (".example", ".sample", ".template", ".tmpl", ".dist")
# An edit writes to a temporary file with this prefix, then renames it.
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
    """Returns the first name in the path that is always denied, in lower case, or None.

    Those are folders such as `.git` and `.ssh`, and the temporary files of an edit.
    """
    parts = fold(path).split("/")
    return next((part for part in parts if part in DENIED_FOLDERS or part.startswith(STAGING_PREFIX)), None)


def is_secret_file(path: str) -> bool:
    """Returns whether the path's file name is one that usually holds secrets, such as `.env` or `id_rsa`.

    An example of such a file, like `.env.example`, counts too, because people put real values in those.
    """
    _, _, name = path.rpartition("/")
    name = fold(name)
    while not _SECRET_FILE.fullmatch(name):
        if not name.endswith(EXAMPLE_SUFFIXES):
            return False
        name, _, _ = name.rpartition(".")
    return True
