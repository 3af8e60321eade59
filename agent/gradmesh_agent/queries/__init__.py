"""A site's own SQL, over its database or its file. Only the agent's options supply it, never a job."""
