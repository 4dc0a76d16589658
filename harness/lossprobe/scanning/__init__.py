"""Finds the losses of a repository or package, and checks each."""
