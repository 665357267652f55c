"""The files in which a dying worker leaves its last words, and what they say."""

import os
import re
import tempfile

# faulthandler's words for each signal.
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Floating": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Aborted": "SIGABRT",
}
_MOST_BYTES = 1 << 18


class CrashRecord:
    """Two files, since one thread may be writing its signal while another writes its stack."""

    def __init__(self) -> None:
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115 - live as long as the process
        self.descriptors = self._signal_file, self._stack_file = tuple(each.fileno() for each in self._files)

    def signal_name(self) -> str | None:
        """The first fatal signal, once there has been one."""
        said = re.search("|".join(_SIGNALS), _text(self._signal_file))
        return _SIGNALS[said[0]] if said else None

    def stack(self) -> str:
        """As glibc's `backtrace_symbols_fd` writes it."""
        return _text(self._stack_file)

    def close(self) -> None:
        for file in self._files:
            file.close()


def _text(descriptor: int) -> str:
    return os.fsdecode(os.pread(descriptor, _MOST_BYTES, 0))
