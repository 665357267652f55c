"""ggml's block encoders. Each takes flat float32 weights, and gives one row of bytes for each block.

To give ggml's bytes, all arithmetic is float32, and every product and sum is taken in the order of the C code.
"""
