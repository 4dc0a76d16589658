"""Measures one whole call of real size, as an `--inputs` file holds it."""
