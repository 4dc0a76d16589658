"""Tasks that call a candidate and tally its errors, and the plan that shares them out."""
