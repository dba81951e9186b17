# compiled where the levels allow it, and otherwise minigrid. All three give identical weights.
name: auto
