"""Every scale set as a table, or one as a tree."""
