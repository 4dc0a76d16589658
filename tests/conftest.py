import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")
pytest_plugins = ["clusters"]
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")
