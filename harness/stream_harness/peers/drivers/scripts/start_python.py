"""Starts the Python driver named on the command line, under the client's interpreter.

That interpreter may be Python 3.10 and need not have the harness, so the drivers use only the
standard library, the client and each other.
"""

import sys
from importlib import import_module

if __name__ == "__main__":
    # First, since a client may print, or bind `sleep`, as it is imported.
    output = import_module("python_drivers.runtime").take_stdout()
    import_module("python_drivers.hooks").install()
    try:
        driver = import_module(f"python_drivers.{sys.argv[1]}")
    except ModuleNotFoundError as error:
        sys.exit(str(error))
    driver.main(output)
