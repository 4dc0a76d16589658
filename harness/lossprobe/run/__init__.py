"""One job from start to finish: prepare, measure, confirm, summarise."""
