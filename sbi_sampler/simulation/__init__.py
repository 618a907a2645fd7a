"""Problems, their simulations, and the store that keeps those."""
