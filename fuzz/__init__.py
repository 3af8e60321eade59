"""Fuzzers for the parsers that we wrote: `make fuzz [ONLY=NAME] [SECONDS=N]`.

A target is a module of this package with:

- `seeds()`, a list of valid inputs as bytes;
- `check(data)`, which gives one input to the parser and asserts any round trip;
- optionally `mutate(data, rng)`, for a format whose bytes are seldom valid once changed blindly.

`check` must return or raise a one-line InputError, within the time and memory that `engine` allows.
Anything else is a find, and its input is kept in fuzz/found. To run it again, with its traceback:
`python -m fuzz NAME --replay FILE`.
"""
