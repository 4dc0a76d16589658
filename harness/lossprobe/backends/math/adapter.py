from typing import Any

from lossprobe.backends.adapter import Adapter


def put(array: Any, device: str) -> Any:
    return array.tolist()


class PythonFloats(Adapter):
    name = "math"
    put = staticmethod(put)


create = PythonFloats
