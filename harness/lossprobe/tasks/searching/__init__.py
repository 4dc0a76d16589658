"""Guided search for the worst input, where there are too many to try them all."""
