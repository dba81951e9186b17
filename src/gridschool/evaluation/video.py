"""Renders episodes as captioned frames, and writes them as a GIF."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.policies import InferencePolicy
from gridschool.evaluation.episode_log import LoggedEpisode
from gridschool.levels import Level
from gridschool.utils.errors import InputError
from gridschool.utils.files import write_atomic
from gridschool.worlds import N_ACTIONS
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.minigrid import MiniGridBackend
from gridschool.worlds.seeds import FIRST_TEST_SEED, MAX_EVALUATION_EPISODES
from gridschool.worlds.sequence import EpisodeSequence

MAX_EPISODE_FRAMES = 200
_FRAME_MILLISECONDS = 250
_LAST_FRAME_MILLISECONDS = 1000
_PALETTE_SIZE = 128
# The caption's label for each value of `is_success`.
_SUCCESS_LABELS = {True: "done", False: "failed", None: "ended"}
# The caption's height as a fraction of the frame's width.
_CAPTION_HEIGHT_FRACTION = 0.28
_CHARACTERS_PER_LINE = 46
_MAX_MISSION_LINES = 4


class StepInfo(NamedTuple):
    """A model's inputs and its action at one step of an episode."""

    level_index: int
    step: int
    observation: np.ndarray
    state: np.ndarray
    action: np.ndarray


@dataclass(frozen=True)
class Frame:
    """One frame of a video.

    Attributes:
        image: The rendered grid with its caption.
        step_info: The model's decision in the rendered state, if it made one.
        is_last: Whether this is the last frame of its episode.
    """

    image: Image.Image
    step_info: StepInfo | None = None
    is_last: bool = False


def render_episodes(
    behavior: BehaviorParameters, levels: Sequence[Level], episode_count: int, width: int
) -> Iterator[Frame]:
    """Run a model on the first test seeds and yield the frames, whether or not the episodes succeed.

    Args:
        behavior: Parameters that select an inference policy.
        levels: The levels, which the episodes cycle through from the last (the hardest) to the first.
        episode_count: The total number of episodes.
        width: The width of a frame in pixels.
    """
    world = MiniGridBackend(levels, 1)
    agent = Agent(world, behavior, restart=False)
    policy = agent.policy
    assert isinstance(policy, InferencePolicy)
    for episode_index in range(episode_count):
        level_index = (-1 - episode_index) % len(levels)
        seed_offset = episode_index
        if get_level_properties(levels[level_index]).shared_attributes:
            # For a sequence of layouts, the final evaluation pairs the level's nth reset with the nth seed.
            seed_offset = episode_index // len(levels)
        world.seed(FIRST_TEST_SEED + seed_offset)
        agent.reset(np.array([level_index]))
        label = "truncated"
        for step in range(MAX_EPISODE_FRAMES):
            image = _render_image(world, width)
            observation = agent.observations
            result = agent.step().outcome
            yield Frame(image, StepInfo(level_index, step, observation, policy.input_states, policy.actions))
            if not len(agent.active_rows):
                label = _SUCCESS_LABELS[result.get_success_info(0).get("is_success")]
                break
        yield Frame(_render_image(world, width, label), is_last=True)
    world.close()


def render_logged_episodes(
    levels: Mapping[str, Level], episodes: Sequence[LoggedEpisode], log: Sequence[LoggedEpisode], width: int
) -> Iterator[Frame]:
    """Replay the actions of logged episodes, and yield each one's first `MAX_EPISODE_FRAMES` frames and its last.

    Args:
        levels: The levels of the episodes, by name.
        episodes: The test episodes to render.
        log: All episodes of the test. A custom level first replays the preceding ones, since it may have state that
            persists across resets. For an episode that is missing here, the level is only reset.
        width: The width of a frame in pixels.

    Raises:
        InputError: A level no longer reproduces a logged episode.
    """
    logged_actions = {(episode.level, episode.greedy, episode.seed): episode.actions for episode in (*log, *episodes)}
    sequences: dict[tuple[str, int], EpisodeSequence] = {}
    with ExitStack() as stack:
        for episode in episodes:
            level = levels[episode.level]
            frames = None
            has_test_seed = 0 <= episode.seed - FIRST_TEST_SEED < MAX_EVALUATION_EPISODES
            if has_test_seed and not get_level_properties(level).is_builtin:
                key = (episode.level, episode.greedy)
                if key not in sequences:
                    sequences[key] = stack.enter_context(closing(EpisodeSequence(level, FIRST_TEST_SEED)))
                histories = [logged_actions.get((*key, seed), b"") for seed in range(FIRST_TEST_SEED, episode.seed)]
                if max(b"".join(histories), default=0) < N_ACTIONS:
                    sequences[key].histories = histories
                    frames = _replay_episode(sequences[key].prepare_backend(), episode, width)
            # A built-in level needs no history. Neither does a log of release 0.8.0 or older, in which each episode of
            # a custom level ran in a new environment.
            if frames is None:
                with closing(MiniGridBackend([level], 1)) as world:
                    frames = _replay_episode(world, episode, width)
            if frames is None:
                raise InputError(f"The seed {episode.seed} of '{level.name}' does not reproduce the logged episode.")
            yield from frames


def write_gif(file: Path, frames: Iterable[Frame]) -> None:
    """Write `frames` to `file` atomically, as a looping GIF that pauses at the end of each episode."""
    images = []
    durations = []
    for frame in frames:
        images.append(frame.image.quantize(_PALETTE_SIZE, Image.Quantize.FASTOCTREE))
        durations.append(_LAST_FRAME_MILLISECONDS if frame.is_last else _FRAME_MILLISECONDS)
    buffer = io.BytesIO()
    images[0].save(buffer, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    write_atomic(file, buffer.getvalue())


def get_frame_height(width: int) -> int:
    """Return the height in pixels, including the caption, of a frame that is `width` pixels wide."""
    return round(width * (1 + _CAPTION_HEIGHT_FRACTION))


def _replay_episode(world: MiniGridBackend, episode: LoggedEpisode, width: int) -> list[Frame] | None:
    """Reset `world` and render `episode`. Return `None` if the mission or the result differs from the log."""
    rows = np.array([0])
    world.seed(episode.seed)
    world.reset(rows, level_indices=np.array([0]))
    if world.percepts.missions[0] != episode.mission or not episode.actions or max(episode.actions) >= N_ACTIONS:
        return None
    frames = []
    for step, action in enumerate(episode.actions):
        if step < MAX_EPISODE_FRAMES:
            frames.append(Frame(_render_image(world, width, "greedy" if episode.greedy else "")))
        result = world.step(rows, np.array([action]))
        is_last_step = step == len(episode.actions) - 1
        if result.ended[0] != is_last_step:
            return None
    is_success = result.get_success_info(0).get("is_success")
    if is_success and episode.success == 0:
        return None
    frames.append(Frame(_render_image(world, width, _SUCCESS_LABELS[is_success]), is_last=True))
    return frames


def _render_image(world: MiniGridBackend, width: int, label: str = "") -> Image.Image:
    """Render the grid of row 0 above a caption with the mission, the step count and `label`."""
    env = world.get_unwrapped_env(0)
    grid_size = max(env.width, env.height)
    # MiniGrid draws each new tile pixel by pixel, so large tiles are rendered small and then upscaled.
    tile_size = max(2, width // max(grid_size, 16))
    grid = Image.fromarray(env.get_frame(highlight=True, tile_size=tile_size))
    pixels_per_cell = width // grid_size if width >= grid_size else width / grid_size
    scale = pixels_per_cell / tile_size
    scaled_size = (round(grid.width * scale), round(grid.height * scale))
    image = Image.new("RGB", (width, get_frame_height(width)), "white")
    image.paste(grid.resize(scaled_size, Image.Resampling.BICUBIC))

    lines = textwrap.wrap(world.percepts.missions[0], _CHARACTERS_PER_LINE, max_lines=_MAX_MISSION_LINES)
    lines.append(f"step {env.step_count}  {label}")
    font = ImageFont.load_default(width / 24)
    ImageDraw.Draw(image).multiline_text((4, width + 2), "\n".join(lines), "black", font, spacing=width // 100)
    return image
