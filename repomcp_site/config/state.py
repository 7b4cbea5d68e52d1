"""The state folder, and this install's secrets. Needs no Django, because the settings need it."""

import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import platformdirs
import tzlocal

from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.system.durable import write_durably


@dataclass(frozen=True)
class Keys:
    secret_key: str
    # Cookies ignore ports, so the owner's cookie is scoped to a path that no other program can guess.
    admin_path: str


def state_folder() -> Path:
    folder = Path(os.environ.get("REPOMCP_HOME") or platformdirs.user_data_dir("repomcp")).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder / "keys.json").exists():
            folder.chmod(0o700)
    except OSError as error:
        raise _unusable(folder, error.strerror) from None
    return folder


def load_keys(folder: Path) -> Keys:
    path = folder / "keys.json"
    try:
        if not path.exists():
            _create_keys(path)
        return Keys(**json.loads(path.read_bytes()))
    except OSError as error:
        raise _unusable(folder, error.strerror) from None
    except (ValueError, TypeError):
        raise _unusable(folder, "keys.json is damaged; restore it from a backup") from None


def whole_number(name: str, default: int, lowest: int, highest: int) -> int:
    """A setting from the environment."""
    given = os.environ.get(name) or str(default)
    if not (given.isascii() and given.isdigit() and len(given) < 10 and lowest <= int(given) <= highest):
        raise Refusal(Code.INVALID_ARGUMENT, f"{name} must be a whole number from {lowest} to {highest}.")
    return int(given)


def require_form(name: str, form: str, expected: str) -> None:
    """For a setting that is read where it is used."""
    if (given := os.environ.get(name)) and not re.fullmatch(form, given):
        raise Refusal(Code.INVALID_ARGUMENT, f"{name} must be {expected}.")


def local_time_zone() -> str:
    try:
        return ZoneInfo(tzlocal.get_localzone_name()).key
    except (LookupError, ValueError, TypeError, OSError):
        return "UTC"


def _create_keys(path: Path) -> None:
    draft = path.with_name(f".keys-{os.getpid()}")
    write_durably(draft, json.dumps(asdict(Keys(secrets.token_urlsafe(48), secrets.token_urlsafe(18)))).encode())
    # A link, unlike a rename, lets only one of two first commands win.
    with suppress(FileExistsError):
        os.link(draft, path)
    draft.unlink()


def _unusable(folder: Path, reason: str | None) -> Refusal:
    problem = f"Can't use the state folder {quoted(str(folder))} ({reason})."
    return Refusal(Code.UNAVAILABLE, f"{problem} Mend that, or set REPOMCP_HOME to another folder.")
