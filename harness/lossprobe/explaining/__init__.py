"""Why a candidate fails at a point: trace its operations, replay them in mpmath, assign blame."""
