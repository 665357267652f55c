"""Change a model: mend what its rules found, or make the edits that a user asks for."""
