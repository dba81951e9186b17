import inspect
import pkgutil
from importlib import import_module

import gymnasium as gym
import pytest

import gridschool


@pytest.mark.parametrize("factory", [gridschool.make_env, gridschool.make_agent])
@pytest.mark.parametrize("to_level", [lambda env: env, lambda env: [env], type, lambda env: None])
def test_level_of_the_wrong_type_is_rejected(factory, to_level):
    with pytest.raises(gridschool.InputError, match=r"call gym\.register"):
        factory(to_level(gym.make("minigrid:MiniGrid-Empty-5x5-v0")))


def test_sensor_dict_gets_the_defaults_of_its_option():
    expected = gridschool.make_env("GoToObj", sensor="map").observation_space
    assert gridschool.make_env("GoToObj", sensor={"name": "map"}).observation_space == expected


def test_sensor_dict_overrides_the_defaults():
    default_space = gridschool.make_env("GoToObj", sensor="map").observation_space
    assert gridschool.make_env("GoToObj", sensor={"name": "map", "trail": False}).observation_space != default_space


def test_every_function_has_a_signature():
    """An annotation that is imported only for the type checker makes `inspect.signature` raise."""
    names = [
        info.name for info in pkgutil.walk_packages(gridschool.__path__, "gridschool.") if "__main__" not in info.name
    ]
    functions = []
    for module in map(import_module, names):
        members = [member for member in vars(module).values() if getattr(member, "__module__", None) == module.__name__]
        members += [attribute for member in members if inspect.isclass(member) for attribute in vars(member).values()]
        functions += filter(inspect.isfunction, members)
    assert gridschool.make_env in functions
    assert all(isinstance(inspect.signature(function), inspect.Signature) for function in functions)
