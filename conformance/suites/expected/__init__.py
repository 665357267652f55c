"""What suite `forward` is made of: the distance from the reference, how much is allowed, and why there is more."""
