"""The dialect of Jinja that llama.cpp's own template engine runs: what it lacks, and what it allows beyond Jinja."""
