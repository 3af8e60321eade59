"""What an analyst may compute from a row, as typed trees. The text is parsed on the analyst's side alone."""
