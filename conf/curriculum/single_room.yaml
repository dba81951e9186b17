defaults:
  - none
  - _self_

stages:
  - [GoToRedBall]
  - [GoToObj, GoToLocal]
  - [PickupLoc]
