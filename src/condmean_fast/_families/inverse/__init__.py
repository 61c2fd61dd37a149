"""Inverse regression (Devijver and Perthame), with its inference."""
