from typing import Any

from lossprobe.backends.adapter import Adapter
from lossprobe.scoring.floats import Array


class PythonFloats(Adapter):
    name = "math"

    def to_native(self, array: Array) -> Any:
        return array.tolist()


create = PythonFloats
