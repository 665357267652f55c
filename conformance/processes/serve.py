"""The worker process: makes an object, then answers pickled calls to it until its input closes."""

import os
import pickle
import pkgutil
import signal
import sys
import threading
from contextlib import suppress
from io import BufferedReader
from typing import BinaryIO


def _die_with_parent(lifeline: int) -> None:
    """No signal to the parent's group reaches this session, and a busy object does not read its input.

    Nothing is written to the lifeline, so a read ends only when the parent's end is closed. A poll of the input for a
    hang-up would not do: on macOS, a request ends it too.
    """
    os.read(lifeline, 1)
    # The group is ours, and holds the programs that the object started.
    os.killpg(os.getpid(), signal.SIGKILL)


def _portable(error: Exception) -> Exception:
    """An exception with a constructor of its own does not survive pickling."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def main(lifeline: int | None = None, *crash_files: int) -> None:
    """The arguments are descriptors, which only POSIX passes on."""
    # The parent decides what an interrupt means, and stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if lifeline is not None:
        threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    if crash_files:
        # Python can be built without ctypes, and a hardened system may refuse it a callback.
        with suppress(ImportError, MemoryError):
            from .last_words import leave_last_words

            leave_last_words(*crash_files)
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Native code may print, so replies get a descriptor of their own and stdout joins the log.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with open(0, "rb", closefd=False) as requests, replies:
        _serve(requests, replies)


def _serve(requests: BufferedReader, replies: BinaryIO) -> None:
    served = None
    while requests.peek(1):
        reply: tuple[object, Exception | None] = None, None
        try:
            name, arguments = pickle.load(requests)
            if served is None:
                served = pkgutil.resolve_name(name)(*arguments)
            else:
                reply = getattr(served, name)(*arguments), None
        except Exception as error:
            reply = None, _portable(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
