"""From what a user gives (options, shards, plug-ins) to a job."""
