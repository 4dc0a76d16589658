"""The parent's side of a run: admit, plan, gather, summarise."""
