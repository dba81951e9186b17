from helpers import RELEASED

from gridschool.storage.sweep_directory import SweepDirectory


def test_search_state_of_release_0_8_is_migrated():
    search = SweepDirectory(RELEASED / "0.8.0/search").read().search
    assert search.requested == 2
    assert search.is_complete
