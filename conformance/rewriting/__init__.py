"""What the commands that write one model from another share."""
