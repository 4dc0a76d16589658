"""Fast formulas, one module a function, each written once for both number types.

They return a number, or a tuple of terms to add where the quantity is a difference. A row
function's `grad` returns the function that gives one class's derivative.
"""
