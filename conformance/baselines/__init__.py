"""Say which findings are known: from a baseline, an earlier report or waivers."""
