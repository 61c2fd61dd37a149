"""The inverse-Wishart posterior, as one more source of stacked moments."""
