"""The compiled oracle. Only workers import it, because it loads Numba."""
