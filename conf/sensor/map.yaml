# An egocentric map, accumulated from the agent's partial observations.
name: map
n_objects: 12  # Number of nearest objects in the observation.
radius: 7  # Maximum distance of those objects, in cells.
terrain_reach: 4  # Radius, in steps, within which walls and unseen cells are encoded.
locate_named: true  # Add the positions of the target objects of the mission's first clause.
trail: true  # Add the visit count of the state that each action leads to.
