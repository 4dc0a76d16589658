"""Running one definition of a script or notebook, without the rest."""
