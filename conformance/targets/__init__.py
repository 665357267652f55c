"""Drive an implementation under test, always in a child process."""
