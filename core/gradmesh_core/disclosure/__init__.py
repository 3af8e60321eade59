"""The rules that keep a row from showing through totals. They bind where a site has a `--min-count` K."""
