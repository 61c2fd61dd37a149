# This module has only C functions. See cython_api.pxd.
