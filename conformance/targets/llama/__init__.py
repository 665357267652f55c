"""llama.cpp as a target, driven through the header of the build under test."""
