"""Cases crossed with checks."""

SUITES = ("load", "resave", "quantize", "split", "reject")
# What runs on the user's own models unless others are named, since quantizing a real model takes long.
QUICK_SUITES = ("load", "resave")
