"""A job from end to end: its options, its plan, a site's rules, each kind of job, and the result."""
