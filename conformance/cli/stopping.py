"""Turn Ctrl-C and its like into an orderly stop."""

import os
import signal
import sys

# Windows has no SIGHUP.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_RETRY_SECONDS = 0.01


class _Stopped(BaseException):
    """Unlike `KeyboardInterrupt`, typer does not turn it into a silent exit."""


class Stop:
    """Within it, a signal unwinds the stack, so that workers and temporary files are cleaned up."""

    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self._is_armed = True

    def __enter__(self) -> None:
        self._other_hook, sys.unraisablehook = sys.unraisablehook, self._on_unraisable
        for number in _SIGNALS:
            # As under nohup.
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._on_signal)

    def __exit__(self, *_: object) -> None:
        """The work is over, and Python would print what is raised while it exits."""
        self._is_armed = False
        for number in _SIGNALS:
            if self.signal is None and signal.getsignal(number) == self._on_signal:
                signal.signal(number, signal.SIG_DFL)

    def _on_signal(self, number: int, _: object) -> None:
        # A second signal must not cut the cleanup short.
        if self._is_armed:
            self._is_armed, self.signal = False, signal.Signals(number)
            raise _Stopped

    def _on_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops what a finalizer raises, and imports run many. The signal comes again once that is past."""
        if unraisable.exc_type is not _Stopped or self.signal is None:
            self._other_hook(unraisable)
            return
        from threading import Timer

        Timer(_RETRY_SECONDS, os.kill, (os.getpid(), self.signal)).start()
        self._is_armed = True

    def announce(self) -> None:
        """With no import, since one may have been cut short."""
        try:  # noqa: SIM105
            os.write(2, f"gguf-conformance: interrupted by {self.signal and self.signal.name}\n".encode())
        except OSError:
            pass
