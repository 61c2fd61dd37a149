"""The scikit-learn layer.

An estimator validates, calls one function and stores its fit.
"""
