# A feedforward policy.
name: none
