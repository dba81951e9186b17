"""Everything that depends on BabyAI's mission grammar."""
