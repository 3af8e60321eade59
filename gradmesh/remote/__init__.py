"""Talking to an orchestrator as an operator."""
