"""The federation's authority, and the identities that it issues."""
