"""Change one thing in a tiny model, and hold what `check` says of it against what llama.cpp does with it."""
