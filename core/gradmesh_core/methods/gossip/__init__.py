"""Gossip methods are compositions: an estimator, an optimiser, an update rule, a mixing and a step rule."""
