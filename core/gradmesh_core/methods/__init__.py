"""The ways to minimise an objective: by gossip with neighbours, or with exact totals."""
