"""The suites, and one runner that knows none of them by name."""
