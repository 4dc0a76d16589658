"""What to write instead.

`forms.py` holds one stable form for each function. Each other module gives the names that the forms
use in one library. A printed fix is the two put together; on NumPy they are the `stable` built-ins.
"""
