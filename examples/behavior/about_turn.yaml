type: default
child_actuators: [about_turn.AboutTurn]
