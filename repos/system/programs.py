"""Runs a helper program with bounds on its time and output."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from policies.refusal import Code, Refusal

_MAX_ERROR_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class ProgramResult:
    code: int
    output: bytes
    errors: bytes


def run_program(
    command: Sequence[str],
    *,
    timeout_s: float,
    limit: int,
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    cwd: str = "/",
) -> ProgramResult:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, cwd=cwd, bufsize=0, start_new_session=True
    ) as process:
        try:
            output, errors = _exchange(process, stdin, time.monotonic() + timeout_s, limit)
        except BaseException as error:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            name = os.path.basename(command[0])
            if isinstance(error, TimeoutError):
                raise Refusal(Code.TIMEOUT, f"{name} took over {timeout_s:.0f} s. Ask for less at a time.") from None
            if isinstance(error, OverflowError):
                raise Refusal(Code.TOO_LARGE, f"{name} gave too much output. Ask for less at a time.") from None
            raise
        return ProgramResult(process.wait(), output, errors)


def _exchange(process: "subprocess.Popen[bytes]", stdin: bytes, deadline: float, limit: int) -> tuple[bytes, bytes]:
    assert process.stdin and process.stdout and process.stderr
    output, errors, unsent = bytearray(), bytearray(), memoryview(stdin)
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.PollSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while selector.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            for key, _ in selector.select(left):
                if key.data is None:
                    if not (unsent := _send(key.fd, unsent)):
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, 1 << 18):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            del errors[_MAX_ERROR_BYTES:]
            if len(output) > limit:
                raise OverflowError
    return bytes(output), bytes(errors)


def _send(pipe: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe, unsent[: 1 << 16]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]
