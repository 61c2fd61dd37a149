"""Plain functions from a dataset and some families to a frozen fit."""
