"""The requests that a job yields, and the records that they carry. Nothing here does I/O."""
