"""A grid of simulated jobs, and the table that compares them."""
