"""`python -m tasuki`."""

from tasuki.cli import main

main()
