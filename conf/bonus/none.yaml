# No bonus is added to `train.reward`.
name: none
