import shutil
from pathlib import Path

import pytest
from helpers import RELEASED

from gridschool import InputError
from gridschool.agents.loading import load_model


@pytest.fixture
def model_directory():
    return shutil.copytree(RELEASED / "0.3.0-ppo-map" / "model", Path("run/model"))


@pytest.mark.parametrize(
    ("filename", "corrupt", "expected_message"),
    [
        ("weights.safetensors", lambda data: data[:-9], "does not match its checksum"),
        ("weights.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "does not match its checksum"),
        ("model.json", lambda data: data[:50], "not the JSON that gridschool writes"),
        ("model.json", lambda data: b"[]", "not the JSON that gridschool writes"),
        ("model.json", lambda data: data.replace(b'"map"', b'"sonar"'), "brain.sensor"),
        (
            "model.json",
            lambda data: data.replace(b'"features_dim": ', b'"features_dim": 1'),
            "does not fit the network",
        ),
        ("model.json", lambda data: data.replace(b'"format": 3', b'"format": 99'), "Upgrade gridschool"),
    ],
)
def test_corrupt_file_is_rejected(model_directory, filename, corrupt, expected_message):
    file = model_directory / filename
    file.write_bytes(corrupt(file.read_bytes()))
    with pytest.raises(InputError) as error_info:
        load_model("run")
    (line,) = str(error_info.value).splitlines()
    assert expected_message in line


@pytest.mark.parametrize("filename", ["weights.safetensors", "model.json"])
def test_command_names_missing_file(rejection, model_directory, filename):
    (model_directory / filename).unlink()
    assert f"{filename}': No such file" in rejection("behavior=inference", "behavior.model=run")
