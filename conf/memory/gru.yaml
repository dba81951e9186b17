# A recurrent policy.
name: gru
size: 64  # The size of the hidden state.
turning: auto  # Half of the hidden state rotates when the agent turns.
agenda: false  # A subgoal tracker conditions the policy on one clause at a time. It needs a teacher with the routes sensor.
odometer: false  # Adds path integration to the subgoal tracker, which resolves locations such as "on your left".
pointing: false  # Clause attention, a weaker alternative to the subgoal tracker.
sequence_length: auto  # The number of steps of truncated backpropagation through time.
