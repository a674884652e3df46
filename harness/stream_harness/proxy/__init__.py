"""The sockets between a client and a server."""
