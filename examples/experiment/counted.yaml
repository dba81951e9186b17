# @package _global_
train:
  callbacks: [action_counts.ForwardShare]
