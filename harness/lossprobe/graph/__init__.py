"""The operations of one call, and what each means in exact arithmetic."""
