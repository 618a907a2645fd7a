"""How the constraints of an analysis move when its choices are changed."""
