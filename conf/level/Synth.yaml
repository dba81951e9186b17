name: Synth
description: Any single instruction, in 3x3 rooms
gym_id: BabyAI-Synth-v0
fallback_gym_ids: []
difficulty: 7
max_steps: 256
expected_optimal_steps: 40
requires_interaction: true
num_objects: 8
involves_language_composition: true
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
