"""Long runs: the same tasks as `check`, taken a slice at a time and kept in a store."""
