"""One module for each thing that the loop can do next."""
