"""A C function through ctypes.

cc -shared -fPIC examples/c_loss.c -o examples/c_loss.so -lm
lossprobe check examples/c_loss.py:bce
"""

import ctypes
from pathlib import Path

bce = ctypes.CDLL(str(Path(__file__).with_suffix(".so"))).bce
bce.argtypes = [ctypes.c_float, ctypes.c_float]
bce.restype = ctypes.c_float
