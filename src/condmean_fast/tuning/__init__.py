"""Grids, held-out results, and the choice or blend of candidates."""
