"""From rows to moments: in memory, in chunks, on Dask, and for the training rows of folds."""
