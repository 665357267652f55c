"""One module for each family of architectures. Every module here is found and imported."""
