"""Training a network for a budget of passes: an optimiser on the tracked gradient, with small messages."""
