"""The compiled backend: MiniGrid generates each layout, and a numba kernel steps it."""
