"""The page of ``handtraj serve``: its routes, its labels, training from it, and its files."""
