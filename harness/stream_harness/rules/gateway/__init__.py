"""Rules for a gateway, from one trace of both its sides."""
