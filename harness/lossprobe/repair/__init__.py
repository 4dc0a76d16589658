"""What to write instead of a faulty candidate."""
