"""The gate of a gateway: we are its reader in front, and its provider behind."""
