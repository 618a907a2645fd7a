"""Mean models, flows and the likelihoods built from them."""
