# MiniGrid's raw observation, as in the papers (image, mission tokens and direction), plus the last action.
name: bare
max_words: 72  # Enough for every BabyAI mission. The remainder of a longer one is encoded as one token.
