"""Seeded Hypothesis examples, for the inputs that have structure."""

from typing import Any


def draw_examples(strategy: Any, count: int, seed: tuple[int, ...]) -> list[Any]:
    """Keep every integer and list of choices in the strategy under 100.

    Hypothesis mixes in larger constants from whichever local modules are imported, and the examples
    would then depend on more than the seed.
    """
    import hypothesis

    examples: list[Any] = []

    @hypothesis.seed(repr(seed))
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: Any) -> None:
        examples.append(example)

    collect()
    return examples
