"""The client gate: scenarios, run on a driver behind the proxy."""
