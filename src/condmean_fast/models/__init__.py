"""Moments in, conditional law out."""
