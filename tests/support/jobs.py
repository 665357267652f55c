"""Work for other processes, which must be able to import it."""

import os
import time


def act(call):
    function, *arguments = call
    return function(*arguments)


class Acting:
    act = staticmethod(act)

    def fail(self, kind, *arguments):
        raise kind(*arguments)


class Counting:
    calls = 0

    def __call__(self, _):
        self.calls += 1
        return os.getpid(), self.calls


def pid_after(seconds):
    time.sleep(seconds)
    return os.getpid()
