# An episodic novelty bonus. It is added to the training reward only.
name: explore
weight: 0.01  # Reward for the first visit to a cell in an episode.
interaction_weight: 0.1  # Reward for first opening a door or a box, or first picking up an object.
sighting_weight: 0.25  # Reward for discovering an object or a door in a previously unseen cell.
count_carried: true  # Count visits separately for each type and color of carried object.
fade: true  # Anneal the bonus as the success rate rises.
