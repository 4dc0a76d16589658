"""Built-in candidates, one module a function. Each takes and returns the dtype under test."""
