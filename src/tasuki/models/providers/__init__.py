"""One codec for each API. A codec does no I/O."""
