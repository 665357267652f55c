"""Cases crossed with checks."""

SUITES = ("load", "resave")
