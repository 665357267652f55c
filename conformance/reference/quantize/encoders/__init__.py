"""ggml's block encoders. Each takes float32 weights, and gives one row of bytes for each block.

`activations` has the weights' shape, and holds the importance matrix's value for each weight's column. The weights are
whole rows if it is given, and may otherwise be flat.

To give ggml's bytes, all arithmetic is float32, and every product and sum is taken in the order of the C code.
"""
