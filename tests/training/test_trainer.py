import signal
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import ONE_UPDATE_OVERRIDES, SHORT_OFF_POLICY_OVERRIDES, build_run_spec
from stable_baselines3.common.callbacks import BaseCallback

from gridschool.execution.assembly import build_components
from gridschool.execution.console import ConsoleReporter
from gridschool.execution.signals import SignalHandler
from gridschool.storage.checkpoint_codec import decode_state, encode_state
from gridschool.training.trainer import Trainer
from gridschool.training.training_run import TrainingRun
from gridschool.utils.errors import Interrupted, RunError

# Five rollouts of 32 steps.
PPO_OVERRIDES = [*ONE_UPDATE_OVERRIDES, "train.total_steps=160", "eval.every_steps=64", "checkpoint.every_steps=96"]


class InMemoryRunWriter:
    def __init__(self):
        self.records = []
        self.checkpoints = {}
        self.weights = None

    def record(self, row):
        self.records.append(row)

    def save_checkpoint(self, env_steps, model, state):
        self.checkpoints[env_steps] = decode_state(encode_state(state), Path())

    def save_models(self, model, best_weights):
        self.weights = model.network.state_dict()


class EventRecorder(BaseCallback):
    """Records each event, and calls `on_step` with itself at every step."""

    def __init__(self, on_step=lambda callback: True):
        super().__init__()
        self.events = []
        self.handle_step = on_step

    def _on_training_start(self):
        self.events.append("start")

    def _on_rollout_start(self):
        self.events.append("rollout")

    def _on_step(self):
        return self.handle_step(self)

    def _on_training_end(self):
        self.events.append("end")


def train(overrides, writer=None, checkpoint=None, callback=None, signal_handler=None):
    run_spec = build_run_spec(*overrides)
    writer = writer or InMemoryRunWriter()
    with closing(build_components(run_spec)) as components:
        components.callbacks.callbacks += [callback] if callback else []
        signal_handler = signal_handler or SignalHandler()
        training = TrainingRun(run_spec, components, writer, ConsoleReporter(None, False), signal_handler)
        training.start(checkpoint)
        job = SimpleNamespace(training=training, is_open=True, activate=nullcontext, finish=training.log_outcome)
        Trainer([job], signal_handler).train()
    return training, writer


def list_validations(writer):
    return [record for record in writer.records if "validation/success_rate" in record]


def test_hooks_run_at_their_intervals_and_at_the_end():
    callback = EventRecorder()
    training, writer = train(PPO_OVERRIDES, callback=callback)
    assert [record["env_steps"] for record in list_validations(writer)] == [64, 128, 160]
    assert list(writer.checkpoints) == [96, 160]
    assert callback.events == ["start", *["rollout"] * 5, "end"]
    assert training.get_summary()["stopped_by"] == "train.total_steps"


def test_learning_rate_follows_the_budget():
    _, writer = train([*PPO_OVERRIDES, "algorithm.learning_rate=1", "algorithm.final_learning_rate_share=0.5"])
    rates = [record["train/learning_rate"] for record in list_validations(writer)[:2]]
    assert rates == pytest.approx([1 - 0.5 * 64 / 160, 1 - 0.5 * 128 / 160])


def test_callback_stops_training_within_a_rollout():
    training, _ = train(PPO_OVERRIDES, callback=EventRecorder(lambda callback: callback.num_timesteps < 40))
    assert training.get_summary()["stopped_by"] == "train.callbacks"
    assert training.budget.env_steps == 40


def test_target_stops_training_at_a_validation():
    training, _ = train(
        [*PPO_OVERRIDES, "train.target_success=0", "curriculum.advance_threshold=0", "eval.confirm_episodes=2"]
    )
    assert training.get_summary()["stopped_by"] == "train.target_success"
    assert training.budget.env_steps == 64


def test_signal_completes_the_rollout_and_saves_a_checkpoint():
    signal_handler = SignalHandler()
    writer = InMemoryRunWriter()

    def request_stop(callback):
        if callback.num_timesteps == 40:
            signal.raise_signal(signal.SIGTERM)
        return True

    with signal_handler.catch_signals(), pytest.raises(Interrupted):
        train(PPO_OVERRIDES, writer, callback=EventRecorder(request_stop), signal_handler=signal_handler)
    assert list(writer.checkpoints) == [64]


def test_last_step_of_the_budget_reaches_the_replay_buffer():
    _, writer = train(SHORT_OFF_POLICY_OVERRIDES)
    assert writer.checkpoints[96]["learner"]["replay_buffer"]["dones"].size == 96


@pytest.mark.parametrize(
    "overrides", [[], ["algorithm.overlap=true", "memory=gru", "train.teacher=bot", "bonus=explore"]]
)
def test_resumed_training_matches_uninterrupted_training(overrides):
    _, expected = train([*PPO_OVERRIDES, *overrides])
    _, actual = train([*PPO_OVERRIDES, *overrides], checkpoint=expected.checkpoints[96])
    torch.testing.assert_close(actual.weights, expected.weights, atol=0, rtol=0)


def test_diverged_run_saves_the_last_finite_weights():
    def corrupt_weights(callback):
        if callback.num_timesteps == 72:
            callback.model.policy.network.critic[1][0].weight.data.fill_(torch.nan)
        return True

    writer = InMemoryRunWriter()
    with pytest.raises(RunError, match="from step 64"):
        train(PPO_OVERRIDES, writer, callback=EventRecorder(corrupt_weights))
    assert all(tensor.isfinite().all() for tensor in writer.weights.values())
