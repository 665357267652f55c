"""Measure how near a model's outputs are to those of its source, on a text. docs/quality.md describes it."""
