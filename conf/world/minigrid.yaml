# Only MiniGrid's own code runs, in training, validation and the test.
name: minigrid
