"""The worker process: makes an object, then answers pickled calls to it until its input closes."""

import os
import pickle
import pkgutil
import select
import signal
import threading
from contextlib import suppress
from io import BufferedReader
from typing import BinaryIO


def _die_with_parent() -> None:
    """No signal to the parent's group reaches this session, and a busy object does not read its input."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    # The group is ours, and holds the programs that the object started.
    os.killpg(os.getpid(), signal.SIGKILL)


def _portable(error: Exception) -> Exception:
    """An exception with a constructor of its own does not survive pickling."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def main() -> None:
    # The parent decides what an interrupt means, and stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(select, "poll"):
        threading.Thread(target=_die_with_parent, daemon=True).start()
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
    main()
