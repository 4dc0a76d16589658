"""Which operation does the damage, and what the outputs alone show."""
