"""Finding a candidate, working out how it wants to be called, and calling it."""
