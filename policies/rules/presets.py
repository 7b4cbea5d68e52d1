"""The two policy templates."""

from policies.rules.document import Creation, PolicyDocument, Scope

_READ = Scope(include=["**"], exclude=["**/node_modules/**", "dist/**", "build/**", "coverage/**"])
_HARMLESS_DOTFILES = [
    ".github/**",
    ".gitlab-ci.yml",
    "**/.gitignore",
    "**/.gitattributes",
    "**/.editorconfig",
    "**/.dockerignore",
    ".pre-commit-config.yaml",
    ".agents/skills/**",
    ".claude/skills/**",
]

READ_ONLY = PolicyDocument(version=2, read=_READ, write=Scope(include=[]), dotfiles=_HARMLESS_DOTFILES)


def with_coding(document: PolicyDocument) -> PolicyDocument:
    """The policy, now also writing and creating whatever it reads, dot paths excepted. It reads no more."""
    write = Scope(include=["**"], exclude=list(dict.fromkeys([*document.write.exclude, "**/.*"])))
    return document.model_copy(update={"write": write, "create": Creation(paths=["**"])})


TEMPLATES = {"read-only": READ_ONLY, "coding": with_coding(READ_ONLY)}


def template_name(digest: str) -> str:
    return next((name for name, template in TEMPLATES.items() if template.digest == digest), "custom")
