"""Everything that is fixed when a `Team` is built."""
