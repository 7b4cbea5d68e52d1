"""The policy format."""

import hashlib
import json
import re
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from policies.rules.denylist import EXAMPLE_SUFFIXES
from policies.rules.patterns import has_wildcard, normalize_pattern

MIB = 1024 * 1024
MAX_REQUEST_BYTES = 2 * MIB
MAX_INVENTORY_PATHS = 1_000_000


def _exact_path(path: str) -> str:
    if has_wildcard(path):
        raise ValueError("must be an exact path, not a pattern")
    return normalize_pattern(path.removesuffix("/"))


def _example_file(path: str) -> str:
    if not path.lower().endswith(EXAMPLE_SUFFIXES):
        raise ValueError(f"must end in one of {', '.join(EXAMPLE_SUFFIXES)}")
    return path


def _extension(extension: str) -> str:
    if not re.fullmatch(r"\.[A-Za-z0-9]{1,16}", extension):
        raise ValueError("must be a dot and then letters or digits, such as .py")
    return extension


Pattern = Annotated[str, AfterValidator(normalize_pattern)]
Exclusion = Annotated[str, AfterValidator(partial(normalize_pattern, denies=True))]
ExactPath = Annotated[str, AfterValidator(_exact_path)]
Positive = Annotated[int, Field(gt=0, le=2**50)]
Period = Annotated[int, Field(gt=0, le=100_000)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Scope(Part):
    include: list[Pattern]
    exclude: list[Exclusion] = []


class Creation(Part):
    paths: list[Pattern] = []
    directories: list[ExactPath] = []
    extensions: list[Annotated[str, AfterValidator(_extension)]] = []

    @model_validator(mode="after")
    def _directories_need_extensions(self) -> Self:
        if self.directories and not self.extensions:
            raise ValueError("directories needs extensions: list the kinds of file that may be created there")
        return self


class Check(Part):
    id: str = Field(min_length=1, max_length=256)
    path: ExactPath | None = None
    command: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _path_or_command(self) -> Self:
        if (self.path is None) == (self.command is None):
            raise ValueError("needs either path or command")
        if "\0" in (self.command or ""):
            raise ValueError("its command holds a NUL character")
        return self


class Runner(Part):
    kind: Literal["python-pytest"]
    executable: str = Field(min_length=1)
    dependencies: str = ""


class Limits(Part):
    page_lines: Positive = 200
    page_bytes: Positive = 32 * 1024
    edit_file_bytes: Positive = 8 * MIB
    request_body_bytes: Positive = MAX_REQUEST_BYTES
    payload_bytes: Positive = MAX_REQUEST_BYTES
    inventory_paths: Positive = MAX_INVENTORY_PATHS
    retained_output_bytes: Positive = 1024 * MIB
    cursor_ttl_hours: Period = 24
    job_log_retention_days: Period = 7


class PolicyDocument(Part):
    version: Literal[2]
    read: Scope
    write: Scope = Scope(include=[])
    create: Creation = Creation()
    dotfiles: list[Pattern] = []
    secret_exceptions: list[Annotated[ExactPath, AfterValidator(_example_file)]] = []
    checks: list[Check] = []
    runner: Runner | None = None
    limits: Limits = Limits()
    mask_secrets: bool = True

    @model_validator(mode="after")
    def _check_ids_differ(self) -> Self:
        if len({check.id for check in self.checks}) != len(self.checks):
            raise ValueError("two checks have the same id")
        return self

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude_none=True)

    def __hash__(self) -> int:
        return hash((*self.read.include, *self.read.exclude, *self.write.include))

    @property
    def digest(self) -> str:
        """Equal for policies that mean the same, and unmoved by keys that a later release adds."""
        meaning = self.model_dump(exclude_defaults=True)
        return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()


class ExactLists(Part):
    """Version 1: no patterns, and no `version` key."""

    files: list[ExactPath]
    editable: list[ExactPath] = []
    creatable: list[ExactPath] = []
    tests: list[ExactPath] = []
    runner: Runner | None = None

    def upgraded(self) -> PolicyDocument:
        # Naming a file is consent to its dot, and a file that may be created may be read and changed afterwards.
        readable = list(dict.fromkeys([*self.files, *self.creatable]))
        return PolicyDocument(
            version=2,
            read=Scope(include=readable),
            write=Scope(include=list(dict.fromkeys([*self.editable, *self.creatable]))),
            create=Creation(paths=self.creatable),
            dotfiles=[path for path in readable if "/." in f"/{path}"],
            checks=[Check(id=path, path=path) for path in dict.fromkeys(self.tests)],
            runner=self.runner,
        )
