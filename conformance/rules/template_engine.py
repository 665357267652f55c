"""Rules for what llama.cpp's template engine can run."""
