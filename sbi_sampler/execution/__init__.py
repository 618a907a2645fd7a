"""Where simulations run, and how a budget of them is spent."""
