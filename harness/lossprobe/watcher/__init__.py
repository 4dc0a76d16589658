"""`lossprobe.watch`: wraps a loss in a real training run."""
