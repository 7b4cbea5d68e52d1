import pytest

from policies.rules import Rules
from policies.rules.document import PolicyDocument
from policies.rules.presets import READ_ONLY, TEMPLATES

EVERYTHING = {"version": 2, "read": {"include": ["**"]}, "dotfiles": ["**"]}
FOLDERS = ".git .hg .svn .ssh .aws .gnupg .kube .docker .azure .gcloud .terraform.d"
FILES = """.env .env.local .envrc .npmrc .pypirc .netrc .pgpass .s3cfg .boto .vault-token .git-credentials .htpasswd
id_rsa id_ed25519 credentials credentials.json secret.yml secrets.yaml secrets.json secret.toml secrets.ini secrets.env
secret.txt secrets.xcconfig secrets.plist service-account.json my-service_account-1.json
local.settings.json kubeconfig"""
EXTENSIONS = "pem key p8 p12 pfx ppk jks keystore kdbx keychain keychain-db tfstate tfstate.backup tfvars tfvars.json"
DENIED = [
    *(f"{folder}/a" for folder in FOLDERS.split()),
    *FILES.split(),
    *(f"a.{extension}" for extension in EXTENSIONS.split()),
]


def rules(**keys):
    return Rules(PolicyDocument.model_validate({**EVERYTHING, **keys}))


def test_no_policy_allows_a_built_in_denial_in_any_case_or_depth():
    variants = [variant for path in DENIED for variant in (path, path.upper(), f"deep/er/{path}")]
    open_rules = rules(read={"include": ["**", *variants]})
    assert [path for path in variants if open_rules.read(path)] == []
    assert all(map(open_rules.read, ["environment.py", "keys.py", "secret.py", ".gitignore"]))


def test_an_example_file_needs_an_exact_exception():
    excepted = rules(secret_exceptions=[".env.example"], dotfiles=[])
    assert excepted.read(".env.example")
    assert not excepted.read("sub/.env.example")
    assert not rules().read(".env.example")


def test_a_denial_wins_and_says_why():
    verdict = rules(read={"include": ["private/a.py"], "exclude": ["Private"]}).read("private/a.py")
    assert verdict.allowed is False
    assert verdict.reason == "read.exclude has Private"
    assert not rules().read("a.log", ignored=True)
    assert not Rules(READ_ONLY, protected=("state",)).read("State/keys")


@pytest.mark.parametrize(
    ("path", "readable", "writable"),
    [
        ("src/a.py", True, True),
        ("src/build/a.py", True, True),
        (".github/workflows/ci.yml", True, False),
        (".claude/skills/a/SKILL.md", True, False),
        (".gitignore", True, False),
        (".vscode/settings.json", False, False),
        ("web/node_modules/a/b.js", False, False),
        ("dist/a.js", False, False),
    ],
)
def test_the_templates(path, readable, writable):
    read_only = Rules(READ_ONLY)
    assert bool(read_only.read(path)) == readable
    assert not read_only.write(path)
    coding = Rules(TEMPLATES["coding"])
    assert bool(coding.read(path)) == readable
    assert bool(coding.write(path)) == writable
    assert bool(coding.create(path)) == writable


def test_creating_needs_writing_and_writing_needs_reading():
    create = {"paths": ["docs/*.md", "other/a.md"], "directories": ["src"], "extensions": [".py"]}
    narrow = rules(
        read={"include": ["src/**", "docs/**"]}, write={"include": ["**"], "exclude": ["src/gen"]}, create=create
    )
    candidates = ["src/a.py", "src/a.sh", "src/gen/a.py", "docs/a.md", "other/a.md"]
    assert [path for path in candidates if narrow.create(path)] == ["src/a.py", "docs/a.md"]
