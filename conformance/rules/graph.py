"""Rules for what llama.cpp's loader accepts and its graph cannot compute with."""
