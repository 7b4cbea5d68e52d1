"""The files that a text names, and the frames of its stack traces."""

import re
from dataclasses import dataclass

_MOST = 60
_LINE_CHARS = 1000
_FILE = re.compile(
    r"(?<![\w./\\-])([\w./\\-]{1,300}\.[A-Za-z]{1,8})\b(?:(?:\"?,?(?: on)?[ :]line |:|\(|#L)(\d{1,7}))?", re.ASCII
)
_FRAME = re.compile(r'File "|^\s*at |:\d+|^\S+ in \w|^\s*#\d+ | on line \d')
_JAVA_PACKAGE = re.compile(r"\bat (?:\S*/)?((?:[a-z]\w*\.)+)[\w$]+\.[\w$<>]+\(\w+\.java:")
_FUNCTION = re.compile(r"^\s*at (?:async |new )?(?:\S*[./])??([\w$]+\.)?([\w$]+) ?\(", re.MULTILINE)
# Lines of a trace that name no file: Go's goroutines and calls, Java's causes, Rust's notes.
_TRACE_NOISE = re.compile(r"goroutine \d|created by |\[signal |exit status|Caused by|stack backtrace|note: |\S+\(.*\)$")
_TRACE_WORDING = re.compile(
    r"(?m)^[A-Z]+> |Traceback \(most recent call last\):?|^Stack trace:"
    r"|During handling of the above exception, another exception occurred:"
    r"|The above exception was the direct cause of the following exception:"
)


@dataclass(frozen=True)
class Mention:
    """A path, or the end of one. In a traceback, depth 0 is where the error was raised."""

    parts: tuple[str, ...]
    line: int = 0
    depth: int | None = None
    # A Java frame gives its package, so a path must end in every part.
    whole: bool = False


def parts_of(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[/\\]", path.lower()) if part not in ("", "."))


def without_trace_wording(text: str) -> str:
    return _TRACE_WORDING.sub("", text)


def mentions_in(text: str) -> list[Mention]:
    plain: list[Mention] = []
    causes: list[list[tuple[tuple[str, ...], int, bool]]] = [[]]
    for line in (line[:_LINE_CHARS] for line in text.split("\n")):
        causes += [[]] if line.startswith("Caused by") else []
        for found in _FILE.finditer(line):
            parts, number = parts_of(found[1]), int(found[2] or 0)
            if _FRAME.search(line) and (number or " in " in line):
                package = _JAVA_PACKAGE.search(line)
                causes[-1].append(((*package[1].split(".")[:-1], *parts) if package else parts, number, bool(package)))
            else:
                plain.append(Mention(parts, number))
    frames = [frame for cause in reversed(causes) for frame in cause]
    # Python prints the innermost frame last, and most other languages first.
    in_python = [parts[-1].endswith(".py") for parts, number, _ in frames if number or parts[-1].endswith(".py")]
    if 2 * sum(in_python) > len(in_python):
        frames.reverse()
    framed = [Mention(parts, line, depth, whole) for depth, (parts, line, whole) in enumerate(frames)]
    return [*framed[:_MOST], *plain[:_MOST]]


def is_bare_trace(text: str) -> bool:
    """With no more than its error's message beside it."""
    lines = [line[:_LINE_CHARS] for line in text.split("\n")]
    prose = [line for line in lines if line[:1].strip() and not (_FRAME.search(line) or _TRACE_NOISE.match(line))]
    return len(prose) <= 2 and any(_FRAME.search(line) and re.search(r"[.:]\w+\W+(line )?\d", line) for line in lines)


def innermost_function(text: str) -> str:
    """From a trace of "at" lines. Its name still tells where a bundle has lost the files."""
    return "".join(found.groups("")) if (found := _FUNCTION.search(text.rpartition("Caused by")[2][:4000])) else ""
