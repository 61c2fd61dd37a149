"""Users' rows, their moments and their folds."""
