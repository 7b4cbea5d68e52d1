"""Extracts the file paths that a text names, including the frames of its stack traces."""

import re
from dataclasses import dataclass, replace

_MAX_MENTIONS = 60
_MAX_LINE_CHARS = 1000
_MAX_TRACE_CHARS = 4000
# A bare trace may have this many other lines, for the error's message.
_MAX_MESSAGE_LINES = 2

# A path, perhaps with a line number: a.py:12, a.py", line 12, a.php on line 12, a.php(12) or a.py#L12.
_PATH = re.compile(
    r"(?<![\w./\\-])(?P<path>[\w./\\-]{1,300}\.[A-Za-z]{1,8})\b"
    r"(?:(?:\"?,?(?: on)?[ :]line |:|\(|#L)(?P<line>\d{1,7}))?",
    re.ASCII,
)
# Marks of a stack frame in Python, Java and JavaScript, Go and Rust, IPython, and PHP.
_FRAME_MARK = re.compile(r'File "|^\s*at |:\d+|^\S+ in \w|^\s*#\d+ | on line \d')
_LINE_NUMBER = re.compile(r"[.:]\w+\W+(line )?\d")
_JAVA_PACKAGE = re.compile(r"\bat (?:\S*/)?(?P<package>(?:[a-z]\w*\.)+)[\w$]+\.[\w$<>]+\(\w+\.java:")
# The class, if any, and the function of a frame such as "at Cart.total (".
_FRAME_FUNCTION = re.compile(r"^\s*at (?:async |new )?(?:\S*[./])??([\w$]+\.)?([\w$]+) ?\(", re.MULTILINE)
# Lines of a trace that name no file: Go's goroutines and calls, Java's causes, Rust's notes.
_OTHER_TRACE_LINE = re.compile(
    r"goroutine \d|created by |\[signal |exit status|Caused by|stack backtrace|note: |\S+\(.*\)$"
)
_TRACE_BOILERPLATE = re.compile(
    r"(?m)^[A-Z]+> |Traceback \(most recent call last\):?|^Stack trace:"
    r"|During handling of the above exception, another exception occurred:"
    r"|The above exception was the direct cause of the following exception:"
)


@dataclass(frozen=True)
class Mention:
    """A path in the text. It may be only the end of a file's path, or an absolute path on another machine."""

    # The path's components, in lower case.
    parts: tuple[str, ...]
    # The line number, or 0 if none is given.
    line: int = 0
    is_frame: bool = False
    # A Java frame gives its package, so a file's path must end in all the parts.
    all_parts_required: bool = False


def path_parts(path: str) -> tuple[str, ...]:
    """Returns the lower-case components of a POSIX or Windows path."""
    return tuple(part for part in re.split(r"[/\\]", path.lower()) if part not in ("", "."))


def strip_trace_boilerplate(text: str) -> str:
    """Removes the wording that every trace has, which would otherwise count as query terms."""
    return _TRACE_BOILERPLATE.sub("", text)


def mentions_in(text: str) -> list[Mention]:
    """Returns the text's stack frames, innermost first, and then the other paths that it names."""
    others = []
    # Java prints an exception's cause after it, as a further list of frames.
    frames_by_exception: list[list[Mention]] = [[]]
    for line in _lines(text):
        if line.startswith("Caused by"):
            frames_by_exception.append([])
        for match in _PATH.finditer(line):
            mention = Mention(path_parts(match["path"]), int(match["line"] or 0))
            # IPython's frames have no line number: "a.py in run(self)".
            if _FRAME_MARK.search(line) and (mention.line or " in " in line):
                frames_by_exception[-1].append(_as_frame(mention, line))
            else:
                others.append(mention)
    frames = [frame for exception_frames in reversed(frames_by_exception) for frame in exception_frames]
    if _is_python_trace(frames):
        # Python prints the innermost frame last, and most other languages print it first.
        frames.reverse()
    return [*frames[:_MAX_MENTIONS], *others[:_MAX_MENTIONS]]


def is_bare_trace(text: str) -> bool:
    """Returns whether the text is a stack trace with nothing else but the error's message."""
    lines = _lines(text)
    if len(list(filter(_is_prose, lines))) > _MAX_MESSAGE_LINES:
        return False
    return any(_FRAME_MARK.search(line) and _LINE_NUMBER.search(line) for line in lines)


def innermost_function(text: str) -> str:
    """Returns the function in the innermost frame of a trace of "at" lines, or "".

    In the trace of a JavaScript bundle the paths are useless, but this name still locates the code.
    """
    root_cause = text.rpartition("Caused by")[2]
    match = _FRAME_FUNCTION.search(root_cause[:_MAX_TRACE_CHARS])
    return "".join(match.groups(default="")) if match else ""


def _lines(text: str) -> list[str]:
    return [line[:_MAX_LINE_CHARS] for line in text.split("\n")]


def _as_frame(mention: Mention, line: str) -> Mention:
    if java := _JAVA_PACKAGE.search(line):
        package = java["package"].removesuffix(".").split(".")
        return Mention((*package, *mention.parts), mention.line, is_frame=True, all_parts_required=True)
    return replace(mention, is_frame=True)


def _is_python_trace(frames: list[Mention]) -> bool:
    python_frames = [frame for frame in frames if frame.parts[-1].endswith(".py")]
    # Without a line number, a "frame" in another language may be just an attribute access in quoted code.
    other_frames = [frame for frame in frames if frame.line and not frame.parts[-1].endswith(".py")]
    return len(python_frames) > len(other_frames)


def _is_prose(line: str) -> bool:
    if not line or line[0].isspace():
        return False
    return not _FRAME_MARK.search(line) and not _OTHER_TRACE_LINE.match(line)
