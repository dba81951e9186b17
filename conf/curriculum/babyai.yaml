defaults:
  - none
  - _self_

stages:
  - [GoToRedBall]
  - [GoToObj, GoToLocal]
  - [PickupLoc, OpenDoor, UnlockLocal]
  - [GoTo, PutNextLocal]
  - [Synth, BossLevel]
