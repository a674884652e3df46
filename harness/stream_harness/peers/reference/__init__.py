"""The reference client: what a correct one does, in every profile."""
