"""Tunes the garbage collector of a process that gridschool owns."""

import gc

# The libraries create half a million long-lived objects, which every full garbage collection traverses.
_ALLOCATION_THRESHOLD = 200_000


def reduce_collection_frequency() -> None:
    gc.set_threshold(_ALLOCATION_THRESHOLD)
