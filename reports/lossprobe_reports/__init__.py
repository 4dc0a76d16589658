"""The result model and its renderers. Every report is made from a `model.Run` alone."""
