"""Writes the GIFs of `gridschool play`. For TQC, each frame also shows the critics' return distributions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gridschool.agents.behavior import get_default_behavior
from gridschool.evaluation.episode_log import LoggedEpisode
from gridschool.evaluation.evaluator import Evaluator
from gridschool.evaluation.return_calibration import CalibrationData, collect_calibration_data
from gridschool.evaluation.video import (
    MAX_EPISODE_FRAMES,
    Frame,
    get_frame_height,
    render_episodes,
    render_logged_episodes,
    write_gif,
)
from gridschool.inference.protocols import InferenceModel
from gridschool.inference.torch_model import Model
from gridschool.levels import Level
from gridschool.worlds.level_probe import resolve_level_rules

_FRAME_WIDTH = 384
_DOTS_PER_INCH = 100
_CALIBRATION_EPISODES = 400


def write_policy_video(file: Path, model: InferenceModel, levels: Sequence[Level], episodes: int) -> None:
    """Write a GIF of the first `episodes` test episodes of `model`, round-robin over `levels` from last to first."""
    levels = [resolve_level_rules(level) for level in levels]
    agent_spec = model.metadata.brain
    behavior_config = get_default_behavior(type="inference_only")
    behavior = behavior_config.build_parameters(agent_spec.sensor, agent_spec.actions, levels, model)
    frames = render_episodes(behavior, levels, episodes, _FRAME_WIDTH)
    if isinstance(model, Model) and model.has_return_distribution:
        evaluator = Evaluator("auto", behavior)
        rendered_levels = levels[-episodes:]
        calibrations = collect_calibration_data(
            evaluator, model, rendered_levels, _CALIBRATION_EPISODES, MAX_EPISODE_FRAMES, gamma=1
        )
        frames = _add_return_panels(frames, model, calibrations, first_level_index=len(levels) - len(calibrations))
    write_gif(file, frames)


def write_replay_video(
    file: Path, levels: Mapping[str, Level], episodes: Sequence[LoggedEpisode], log: Sequence[LoggedEpisode]
) -> None:
    """Write a GIF of logged `episodes`, whose levels are among `levels`. `log` contains all episodes of their test."""
    write_gif(file, render_logged_episodes(levels, episodes, log, _FRAME_WIDTH))


def is_generated_gif(file: Path) -> bool:
    """Return whether `file` has the size of this module's GIFs, with or without the return panel."""
    height = get_frame_height(_FRAME_WIDTH)
    try:
        with Image.open(file) as image:
            return image.size in ((_FRAME_WIDTH, height), (2 * _FRAME_WIDTH, height))
    except OSError:
        return False


class _ReturnPanel:
    """A plot of each critic's empirical CDF of the return-to-go. Its x-axis covers `observed_returns`."""

    def __init__(self, width: int, height: int, critic_count: int, observed_returns: np.ndarray) -> None:
        margin = 0.05 * np.ptp(observed_returns)
        self._min_return = observed_returns.min() - margin
        self._max_return = observed_returns.max() + margin
        figure = Figure((width / _DOTS_PER_INCH, height / _DOTS_PER_INCH), _DOTS_PER_INCH)
        self._canvas = FigureCanvasAgg(figure)
        axes = figure.add_axes((0.17, 0.13, 0.78, 0.77))
        axes.set(xlim=(self._min_return, self._max_return), ylim=(0, 1))
        axes.set(xlabel="return-to-go", ylabel="cumulative probability")
        axes.set_title("Calibrated return of each critic", fontsize=11)
        self._lines = [axes.step([], [], where="post")[0] for _ in range(critic_count)]

    def draw_distributions(self, predicted_returns: np.ndarray) -> None:
        """Draw `predicted_returns`, which has the shape (critics, samples)."""
        for line, returns in zip(self._lines, predicted_returns, strict=True):
            probabilities = np.linspace(0, 1, len(returns) + 1)
            line.set_data([self._min_return, *np.sort(returns), self._max_return], [*probabilities, 1])
        self._canvas.draw()

    def get_image(self) -> Image.Image:
        return Image.fromarray(np.asarray(self._canvas.buffer_rgba()))


def _add_return_panels(
    frames: Iterable[Frame], model: Model, calibrations: Sequence[CalibrationData], first_level_index: int
) -> Iterator[Frame]:
    """Add a panel to the right of each frame. `calibrations` has an entry for each level from `first_level_index`."""
    height = get_frame_height(_FRAME_WIDTH)
    observed_returns = np.concatenate([[0, 1], *(calibration.returns for calibration in calibrations)])
    panel = _ReturnPanel(_FRAME_WIDTH, height, model.metadata.network.n_critics, observed_returns)
    for frame in frames:
        step_info = frame.step_info
        # The last frame of an episode has no action, and keeps the previous frame's panel.
        if step_info is not None:
            scores = model.compute_critic_scores(step_info.observation, step_info.state, step_info.action)
            calibration = calibrations[step_info.level_index - first_level_index]
            panel.draw_distributions(calibration.predict_returns(step_info.step, scores)[:, 0])
        image = Image.new("RGB", (2 * _FRAME_WIDTH, height), "white")
        image.paste(frame.image)
        image.paste(panel.get_image(), (_FRAME_WIDTH, 0))
        yield replace(frame, image=image)
