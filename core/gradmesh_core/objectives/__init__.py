"""Objectives are compositions: a family's loss, a score model and a penalty."""
