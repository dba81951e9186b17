defaults:
  - none
  - _self_

# Each stage is a list of gym ids, or of names from `gridschool levels`.
stages:
  - [MiniGrid-Empty-Random-6x6-v0]
  - [OpenDoor, MiniGrid-DoorKey-5x5-v0]
