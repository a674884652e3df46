"""Starts the built-in Python driver named on the command line, under the client's interpreter."""

import sys
from importlib import import_module

if __name__ == "__main__":
    import_module(f"python_drivers.{sys.argv[1]}").main()
