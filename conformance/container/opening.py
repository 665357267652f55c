"""Open a model's file without waiting on one that has no end."""

import errno
import stat
from pathlib import Path
from typing import Any

from .remote import Location


def open_regular(location: Location) -> Any:
    """A binary stream. Opening a named pipe would wait for a writer, and a device can be read for ever."""
    if isinstance(location, Path) and not stat.S_ISREG(location.stat().st_mode):
        raise OSError(errno.EINVAL, "not a regular file", str(location))
    return location.open("rb")
