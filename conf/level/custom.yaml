# Any registered MiniGrid environment. The other levels have the same keys.
name: ${level.gym_id}
description: Any registered MiniGrid environment
gym_id: ???  # MODULE:ID first imports the module that registers it.
fallback_gym_ids: []  # Gym ids to try if gym_id is not registered.
max_steps: null  # The time limit, which also scales MiniGrid's reward. null keeps the native limit.
expected_optimal_steps: 20  # The reference episode length for `efficiency`. It is an estimate.
# These four keys are descriptive, so overriding them is rejected. num_objects is an estimate.
difficulty: 0
requires_interaction: true
num_objects: 0
involves_language_composition: false
# Properties that the action masks depend on. auto determines them by probing the level.
may_end_on_done: auto
may_hide_in_boxes: auto
may_change_rules: auto  # true means non-standard dynamics, and disables the action masks.
