import codecs
import csv
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from gridschool.evaluation.episode_log import LoggedEpisode, read_episodes, write_episodes

TEXT = st.text("a=+-@' \t\r\n,\"é", max_size=5)
FORMULA_PREFIXES = ("=", "+", "-", "@")


@given(TEXT, TEXT, st.sampled_from([0, 1, None]), st.floats(-1, 1))
def test_text_round_trips_with_formulas_escaped(tmp_path_factory, level, mission, success, total_reward):
    file = tmp_path_factory.getbasetemp() / "log.csv"
    episode = LoggedEpisode(level, 2**41, mission, 0, success, total_reward, steps=2, actions=b"\2\6")
    write_episodes(file, [episode])
    assert read_episodes(file) == [episode]
    with file.open(newline="", encoding="utf-8") as stream:
        (row,) = csv.DictReader(stream)
    assert not row["level"].lstrip().startswith(FORMULA_PREFIXES)
    assert not row["mission"].lstrip().startswith(FORMULA_PREFIXES)


def test_episode_above_default_csv_field_limit_round_trips():
    file = Path("log.csv")
    episodes = [LoggedEpisode("A", 1, "go", 0, 0, 0.0, steps=10**5, actions=bytes(10**5))]
    write_episodes(file, episodes)
    assert read_episodes(file) == episodes


def test_byte_order_mark_is_ignored():
    file = Path("log.csv")
    episodes = [LoggedEpisode("A", 1, "go", 0, 0, 0.0, steps=1, actions=b"\2")]
    write_episodes(file, episodes)
    file.write_bytes(codecs.BOM_UTF8 + file.read_bytes())
    assert read_episodes(file) == episodes
