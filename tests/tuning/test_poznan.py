import pytest

from hil.drivers.boards.profile import load_profile
from hil.studies.tuning.poznan import score_neighbours


def test_the_profiles_neighbour_term_is_the_real_boards(data):
    scores = score_neighbours(data / "ris-measured" / "poznan" / "power.npz")
    fitted = tuple(complex(*parts) for parts in scores.pop("neighbours").values())
    assert load_profile("open-source-ris").model.neighbour_terms == pytest.approx(fitted, abs=0.015)
    for run in scores.values():
        assert run["with_neighbours"]["between_patterns"] > run["plain"]["between_patterns"] + 0.04
