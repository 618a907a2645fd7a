"""Where a survey looked, and the two pixel grids that can hold it."""
