"""Trains NAVIX's PPO on DoorKey-6x6 for eight seeds at once, and prints its measurements as JSON.

It runs in an interpreter that has NAVIX, and need not have gridschool. Its argument is `default` or `tuned`.
"""

import json
import sys
from time import perf_counter

import jax
import jax.numpy as jnp
import navix
import numpy as np
from navix.agents import PPO, ActorCritic, PPOHparams

_SEED_COUNT = 8
_TIME_LIMIT = 360
_TARGET_SUCCESS_RATE = 0.95
# A seed's success rate is over the training episodes that ended in this many updates.
_WINDOW_UPDATES = 5
_HYPERPARAMETERS = {
    "default": PPOHparams(budget=100_000),
    # The best of fourteen configurations, on other seeds.
    "tuned": PPOHparams(budget=300_000, num_envs=64, num_steps=32, num_epochs=2, lr=2e-3, gae_lambda=0.8),
}
# NAVIX 4.0's PPO discounts step t of an episode by gamma to the power of t, so it learns only with a gamma near 1.
_TUNED_GAMMA = 0.9995
_OBJECT_TYPE_COUNT = 11
_DOOR_STATE_COUNT = 3


def _observe_codes(state: navix.states.State) -> jax.Array:
    return navix.observations.symbolic_first_person(state).ravel().astype(jnp.float32)


def _observe_one_hot(state: navix.states.State) -> jax.Array:
    view = navix.observations.symbolic_first_person(state)
    planes = [jax.nn.one_hot(view[..., 0], _OBJECT_TYPE_COUNT), jax.nn.one_hot(view[..., 2], _DOOR_STATE_COUNT)]
    return jnp.concatenate(planes, -1).ravel()


def _find_solved_fraction(returns: np.ndarray, dones: np.ndarray) -> float | None:
    """Return the fraction of the updates by which every seed has reached the target, from (seeds, updates, ...)."""
    window = np.ones(_WINDOW_UPDATES)
    first_updates = []
    for seed_returns, seed_dones in zip(returns, dones, strict=True):
        successes = np.convolve(((seed_returns > 0) & seed_dones).sum((1, 2)), window, "valid")
        episodes = np.convolve(seed_dones.sum((1, 2)), window, "valid")
        # A window in which hardly any episode ended says nothing, since failures take longest.
        (solved,) = np.nonzero((successes >= _TARGET_SUCCESS_RATE * episodes) & (episodes >= 100))
        if not len(solved):
            return None
        first_updates.append(solved[0] + _WINDOW_UPDATES)
    return float(max(first_updates) / returns.shape[1])


def main(name: str) -> None:
    env = navix.make("Navix-DoorKey-Random-6x6-v0").replace(max_steps=_TIME_LIMIT)
    observe = _observe_one_hot if name == "tuned" else _observe_codes
    shape = observe(env.reset(jax.random.PRNGKey(0)).state).shape
    space = navix.spaces.Continuous.create(shape, jnp.zeros(()), jnp.ones(()))
    env = env.replace(
        observation_fn=observe, observation_space=space, gamma=_TUNED_GAMMA if name == "tuned" else env.gamma
    )
    hyperparameters = _HYPERPARAMETERS[name]
    agent = PPO(hparams=hyperparameters, network=ActorCritic(action_dim=len(env.action_set)), env=env)
    keys = jax.random.split(jax.random.PRNGKey(1), _SEED_COUNT)

    start_time = perf_counter()
    train = jax.jit(jax.vmap(agent.train)).lower(keys).compile()
    compiled_time = perf_counter()
    _, logs = jax.block_until_ready(train(keys))
    train_seconds = perf_counter() - compiled_time

    dones = np.asarray(logs["agent/train/done_mask"], bool)
    fraction = _find_solved_fraction(np.asarray(logs["agent/train/returns"]), dones)
    solve_seconds = fraction and compiled_time - start_time + fraction * train_seconds
    print(json.dumps({"steps_per_second": dones.size / train_seconds, "solve_seconds": solve_seconds}))


if __name__ == "__main__":
    main(sys.argv[1])
