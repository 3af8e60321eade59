"""Newton's method and L-BFGS, which use exact totals in place of gossip."""
