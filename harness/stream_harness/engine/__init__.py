"""Planning and running cases. Nothing here prints."""
