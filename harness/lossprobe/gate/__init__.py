"""What fails a run: the thresholds, and a baseline of accepted findings."""
