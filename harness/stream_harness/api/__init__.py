"""The public Python API. Its names are exported by the package itself."""
