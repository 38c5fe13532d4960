"""Ending the process promptly. Python would wait for every thread, and a thread cannot be interrupted."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from bayeswf.store.whole import WRITING

GRACE_SECONDS = 1.2  # for the main thread to tidy up after Ctrl-C
WRITE_SECONDS = 0.5  # for a cache entry that is being written
ASKED = threading.Event()
_explained, _leaving = threading.Event(), threading.Lock()


def watch(farewell: Callable[[], int]) -> None:
    """After Ctrl-C, exit with `farewell()` even if the main thread is in compiled code, or a library ignores it."""

    def interrupt(*_: object) -> None:
        ASKED.set()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def wait() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            continue
        time.sleep(GRACE_SECONDS)
        _exit((lambda: 128 + signal.SIGINT) if _explained.is_set() else farewell)

    threading.Thread(target=wait, daemon=True).start()


def leave_threads(status: int) -> None:
    """Exit at once if there are threads, whose work nobody now wants, for which Python would wait."""
    _explained.set()
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        _exit(lambda: status)


def _exit(status: Callable[[], int]) -> NoReturn:
    with _leaving:
        code = status()
        WRITING.acquire(timeout=WRITE_SECONDS)
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
