# A C++ implementation of MiniGrid's levels, for training and validation. The test uses MiniGrid's layouts.
name: envpool
