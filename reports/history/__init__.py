"""Gates the releases that had publicly reported bugs: `make history`."""
