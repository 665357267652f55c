"""The worker process: makes a driver, then answers pickled calls to it until its input closes."""

import importlib
import os
import pickle
import select
import signal
import sys
import threading
from contextlib import suppress

from .driver import CannotDo, Crashed, Refused


def _die_with_parent() -> None:
    """No signal to the parent's group reaches this session, and a busy driver does not read its input."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    # The group is ours, and holds the programs that the driver started.
    os.killpg(os.getpid(), signal.SIGKILL)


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
    driver = None
    while True:
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply: tuple[str, object]
        try:
            if driver is None:
                module, _, factory = method.partition(":")
                driver = getattr(importlib.import_module(module), factory)(*arguments)
                reply = ("done", None)
            else:
                reply = ("done", getattr(driver, method)(*arguments))
        except Refused as error:
            reply = ("refused", str(error))
        except CannotDo as error:
            reply = ("unsupported", str(error))
        except Crashed as error:
            reply = ("program crashed", error.args)
        except Exception as error:
            reply = ("bug", f"{type(error).__name__}: {error}")
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
