"""Find the quantizations of one model in a folder, and hold them against each other."""
