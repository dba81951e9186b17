name: rnd
type: rnd.Rnd
options:
  weight: 0.002
