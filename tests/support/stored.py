def stored(made, path):
    """The path, once it holds the report."""
    path.write_text(made.to_json())
    return path
