"""Attest that files passed a check, and confirm it later."""
