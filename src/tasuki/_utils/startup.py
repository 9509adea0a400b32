"""Keeping start-up short."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Hold off the garbage collector for a large import, whose many new objects it would scan in vain."""
    was_enabled = gc.isenabled()
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if len(sys.modules) > modules:
                _skip_young_collections()
            gc.enable()


def _skip_young_collections() -> None:
    """Move every object to the oldest generation, unless the program has frozen some that must stay so."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
