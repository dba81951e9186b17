from pathlib import Path

import pytest
from helpers import write_config


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("level=GoToLocl", "Unknown level 'GoToLocl'. Did you mean 'GoToLocal'?"),
        ("algorithm=tqx", "Did you mean 'tqc'?"),
        ("algoritm=ppo", "Did you mean 'algorithm'?"),
        ("algorithm.n_quantile=5", "Did you mean 'algorithm.n_quantiles'?"),
        ("+algorithm.n_quantile=5", "Did you mean 'algorithm.n_quantiles'?"),
        ("n_critics=5", "Did you mean 'algorithm.n_critics'?"),
        ("+trian.n_envs=5", "Did you mean 'train"),
        ("algorithm=ppo algorithm.n_quantiles=5", "Unknown key 'algorithm.n_quantiles' for algorithm=ppo"),
        ("algorithm=ppo algorithm.tau=0.1", "It needs algorithm=sac or algorithm=tqc or algorithm=tqc_discrete."),
        ("+sensor.max_words=5", "It needs sensor=bare."),
        ("algorithm.n_critics=0", "algorithm.n_critics=0 is not valid: it should be greater than or equal to 1"),
        ("algorithm.n_critics=2.5", "algorithm.n_critics=2.5 is not valid"),
        ("algorithm.n_critics=true", "algorithm.n_critics=True is not valid"),
        ("algorithm.gamma=1.5", "algorithm.gamma=1.5 is not valid"),
        ("algorithm.learning_rate=nan", "finite"),
        ("algorithm.ent_coef=often", "algorithm.ent_coef=often is not valid"),
        ("algorithm.activation_fn=rellu", "Did you mean 'relu'?"),
        ("algorithm.n_quantiles=2", "would drop all of n_quantiles=2"),
        ("algorithm.buffer_size=1e12", "GB, and this machine has"),
        ("algorithm.buffer_size=10", "must hold more than"),
        ("algorithm.catalog=no.such.Thing", "cannot be imported"),
        ("algorithm.catalog=pathlib.Path", "must be a subclass of TqcCatalog"),
        ("seed=-1", "seed=-1 is not valid"),
        ("seed=1,2", "add -m"),
        ("seed=${nope}", "nope"),
        ("seed=[1", "Cannot read the override"),
        ("~seed", "seed needs a value"),
        ("train.n_envs=1e9", "less than or equal to 16384"),
        ("train.total_steps=null train.target_success=null", "training would never end"),
        ("train.reward=clause", "needs sensor=routes"),
        ("curriculum.stages=[[GoToLocl]]", "Did you mean 'GoToLocal'?"),
        ("curriculum.stages=[]", "curriculum.stages"),
        ("curriculum=single_room level=GoTo level.max_steps=9", "in none of curriculum.stages"),
        ("level=custom", "level.gym_id needs a value"),
        ("level=custom level.gym_id=MiniGrid-Emty-5x5-v0", "Did you mean 'MiniGrid-Empty-5x5-v0'?"),
        ("level=custom level.gym_id=CartPole-v1", "not a MiniGrid environment"),
        ("level=custom level.gym_id=MiniGrid-Empty-5x5-v0 behavior=heuristic", "plays only BabyAI levels"),
        ("behavior=inference", "Inference needs a model"),
        ("behavior=inference behavior.model=nowhere", "There is no model at 'nowhere'"),
        ("algorithm=none behavior.model=.", "give the directory of a run"),
        ("wandb.mode=onlin", "Did you mean 'online'?"),
        (f"wandb.tags=[{'x' * 65}]", "at most 64 characters"),
        ("level", "not a command or an override"),
        ("--config-dir nowhere seed=1", "does not exist"),
        ("-m algorithm.n_quantiles=25,2", "No job was started. In the job algorithm.n_quantiles=2"),
        ("-m seed=range(1000) threads=range(1,100)", "the limit is 10,000"),
        ("-m seed=range(0)", "holds no values"),
        ("-m seed=interval(1,9)", "not a list of values"),
        ("-m seed=1,2 hydra.sweep.subdir=same", "the directory of an earlier job"),
        ("-m seed=1,2 hydra.sweep.subdir=${nope}", "must be known before"),
        ("-m hydra/sweeper=tqc_search hydra.sweep.dir=why?", "holds a '?'"),
        ("-m seed=1,2 hydra.launcher.n_jobs=0", "would run no job"),
        ("-m hydra/launcher=joblb", "Did you mean 'joblib'?"),
        ("-m hydra/sweeper=tqc_search algorithm=ppo", "Unknown key 'algorithm.n_quantiles' for algorithm=ppo"),
        ("-m hydra/sweeper=optuna algorithm.gamma=interval(0.5,2)", "algorithm.gamma=2.0 is not valid"),
        ("-m hydra/sweeper=optuna behavior=heuristic behavior.decision_period=1,2", "needs jobs that train"),
        ("algorithm=ppo behavior.actuators=hybrid", "cannot give this agent's 3 continuous ones"),
        (
            "algorithm=ppo behavior.child_actuators=[custom_components.ManyCombinationsActuator]",
            "limit is 1,024 combinations",
        ),
        ("behavior.child_sensors=[custom_components.HybridActuator]", "must be a subclass of Sensor"),
        (
            "behavior.child_sensors=[{type:custom_components.ConstantSensor,options:{fild:a}}]",
            "cannot be built with the options",
        ),
        (
            "behavior.child_sensors=[custom_components.FloatInBinaryFieldSensor]",
            "writes 0.7, so its field needs holds_numbers=True",
        ),
        (
            "behavior.child_sensors=[{type:custom_components.FloatInBinaryFieldSensor,options:{role:object}}]",
            "Did you mean 'objects'?",
        ),
        ("behavior.child_actuators=[custom_components.MissingSpecActuator]", "needs an action_spec"),
        (
            "behavior.body=custom_components.UnbatchedObservableBody behavior.observables=examine_all",
            "the shape (1, length)",
        ),
        ("behavior.body=custom_components.Nobody", "cannot be imported"),
        ("behavior.decision_period=0", "behavior.decision_period=0 is not valid"),
        ("behavior.decision_period=2 sensor=routes train.reward=clause", "needs behavior.decision_period=1"),
        ("behavior.stack=2 sensor=view sensor.stack=2", "stack the view twice"),
        ("behavior.observables=examine", "Did you mean 'examine_all'?"),
        ("sensor.name=sonar", "the name of a built-in option"),
        ("level=custom level.gym_id=nowhere:Thing-v0", "cannot be imported"),
        ("algorithm.n_critics=50 algorithm.net_arch=[8192,8192,8192,8192,8192,8192,8192,8192,8192]", "GB, and this"),
        ("algorithm.n_quantiles=1001", "less than or equal to 1000"),
        ("reprot outputs", "Did you mean 'report'?"),
        ("resume .", "There is no run in '.'"),
        ("resume . seed", "Cannot read the override"),
        ("resume . train.total_steps=1,2", "one value to one key"),
        ("evaluate bot --out o --episodes many", "'many' is not a number"),
        ("export .", "required: --out"),
        ("report nowhere", "There is no directory 'nowhere'"),
        ("report .", "There is no run in '.'"),
        ("report . --target 95", "at most 1"),
        ("report", "required: DIR"),
        ("play nowhere", "There is no model at 'nowhere'"),
        ("play . --episodes 0", "from 1 to 20"),
    ],
)
def test_invalid_input_prints_one_line_with_the_cause(rejection, arguments, cause):
    assert cause in rejection(*arguments.split())


def test_sensor_that_conflicts_with_the_model_is_rejected(rejection, stored_run):
    assert "sensor.name is map" in rejection(
        "behavior=inference", f"behavior.model={stored_run['run_dir']}", "sensor=view"
    )


def test_initial_weights_of_another_algorithm_are_rejected(rejection, stored_run):
    assert "algorithm.critic is value" in rejection(f"train.init_from={stored_run['run_dir']}")


def test_existing_run_is_not_overwritten(rejection, stored_run):
    request_file = Path(stored_run["run_dir"], "run.json")
    original_request = request_file.read_text()
    assert "already holds a run" in rejection(f"hydra.run.dir={stored_run['run_dir']}")
    assert request_file.read_text() == original_request


def test_shuffled_range_is_rejected_before_it_is_built(rejection):
    assert "the limit is 10,000" in rejection("-m", "seed=shuffle(range(10000000000000000))")


@pytest.mark.parametrize("depth", [400, 100_000])
def test_deeply_nested_file_is_rejected(rejection, depth):
    write_config("experiment/deep.yaml", f"# @package _global_\nseed: {'[' * depth}{']' * depth}")
    assert "Cannot read" in rejection("--config-dir", "mine", "experiment=deep")


def test_deeply_nested_override_is_rejected(rejection):
    assert "nested too deeply" in rejection(f"seed={'[' * 1000}{']' * 1000}")
