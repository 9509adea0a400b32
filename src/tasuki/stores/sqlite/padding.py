"""Pads values so that deleting a row really overwrites them.

When SQLite rebalances a tree it can leave stale copies of rows, which even `secure_delete` misses. But it
never moves a row's overflow pages, and it zeroes them with the row. So whatever a user wrote is padded with
spaces until all of it lies in overflow pages. The sizes come from "Cell Payload Overflow Pages" and "B-tree
Pages" in https://sqlite.org/fileformat.html.
"""

from __future__ import annotations

PAGE_SIZE = 1024

MARGIN = (PAGE_SIZE - 12) * 32 // 255 - 23
"""How many bytes of a row stay in its tree, and so how many spaces come before a padded value."""

_PER_OVERFLOW_PAGE = PAGE_SIZE - 4
_OTHER_COLUMNS = 64


def padded(data: bytes, *, least_pages: int = 1, followed_by: int = 0) -> bytes:
    """Return `data` after a margin of spaces, and before enough spaces to fill whole pages."""
    beside = _OTHER_COLUMNS + followed_by
    pages = max(least_pages, (len(data) + beside) // _PER_OVERFLOW_PAGE + 1)
    return b" " * MARGIN + data.ljust(pages * _PER_OVERFLOW_PAGE - beside)
