# @package _global_
# Unity ML-Agents' trainer, in a process of its own. See docs/mlagents.md.
algorithm:
  name: mlagents
  host: 127.0.0.1
  port: 5004  # mlagents-learn always listens here. A script may choose another base_port.
  actions: discrete  # Or continuous, for a score for each action.
  connect_seconds: 15  # The timeout for connecting to the trainer.
  answer_seconds: 300  # The timeout for each response of the trainer. null disables it.
  send_statistics: true  # Report each episode's success to the trainer.

# The trainer decides when training ends.
train:
  total_steps: null
  target_success: null
