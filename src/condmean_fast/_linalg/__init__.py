"""Structured matrices and operators.

Each private class holds a stack; the public ones wrap a stack of one.
"""
