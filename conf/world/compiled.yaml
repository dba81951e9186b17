# MiniGrid generates each layout, and a numba kernel steps it. Each test replays a sample of its episodes on MiniGrid.
name: compiled
