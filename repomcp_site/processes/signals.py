"""Turns the signals that ask a process to stop into a flag."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopFlag:
    """A flag that a signal handler can set safely, and that a loop polls.

    A threading.Event will not do. A handler runs in the main thread, between any two of its instructions, so
    Event.set() deadlocks if the signal arrives while that thread holds the event's lock in wait() or set().
    """

    def __init__(self) -> None:
        self._is_set = False

    def is_set(self) -> bool:
        return self._is_set

    def install_handlers(self) -> None:
        """Makes SIGINT, SIGTERM and SIGHUP set this flag from now on."""
        for number in _STOP_SIGNALS:
            signal.signal(number, self._set)

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """Installs the handlers for the duration of a block, then restores the previous ones."""
        with ExitStack() as stack:
            for number in _STOP_SIGNALS:
                stack.callback(signal.signal, number, signal.getsignal(number))
            self.install_handlers()
            yield

    def _set(self, *_: object) -> None:
        self._is_set = True
