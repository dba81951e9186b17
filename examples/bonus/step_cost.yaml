name: step_cost
type: step_cost.StepCost
options:
  cost: 0.002
