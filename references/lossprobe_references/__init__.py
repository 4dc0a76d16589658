"""Ground truth in mpmath: one module a function, evaluated through `precision.evaluate`.

Each module has `value`, `grad` and, if elementwise, `hess`. They take an mpmath context first and
return a number, or a tuple of terms to be added when the quantity is a difference.
"""
