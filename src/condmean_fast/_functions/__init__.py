"""The public functions of the backend layer. They validate, call and wrap."""
