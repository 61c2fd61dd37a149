"""The scikit-learn layer: it checks arguments, calls the layers above and stores their results."""
