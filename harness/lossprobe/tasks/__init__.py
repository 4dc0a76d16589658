"""The work that runs inside a worker. Each task is a frozen dataclass with a `run`."""
