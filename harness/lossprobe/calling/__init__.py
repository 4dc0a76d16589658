"""Working out how a candidate wants to be called and what it computes, and calling it."""
