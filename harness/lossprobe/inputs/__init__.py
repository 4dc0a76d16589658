"""Where to look: generators of inputs, and the user's input files."""
