"""Judging a candidate by its own formula: what its code gives in exact arithmetic."""
