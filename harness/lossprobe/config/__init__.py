"""What the user asks for: options, pyproject.toml, and the files that they name."""
