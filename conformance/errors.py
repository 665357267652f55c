"""The exceptions that the public functions raise."""


class ConformanceError(Exception):
    """The job could not be done: a missing path, an unusable target, a bad baseline.

    A model that does not conform is not this; it is a finding in a report.
    """


class DamagedFile(ConformanceError):
    """A file that had to be read, rather than judged, is not valid GGUF."""


class UnsupportedCheckpoint(ConformanceError):
    """A checkpoint that may well be sound, of a kind that cannot be converted here."""


def describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ConformanceError | OSError) else f"{type(error).__name__}: {error}"
