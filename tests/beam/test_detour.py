"""A second path off a wall, and the move to it when a blocker comes."""

import numpy as np
import pytest

from hil import open_run
from hil.beam.detour.blockers import blocker_coming
from hil.beam.pipeline.ranking import Ranking
from hil.campaign.runner import run_campaign
from hil.studies.beam.drawn import RATE_HZ, drawn
from hil.studies.beam.trial import LoopTrial

FRAMES = 7 * RATE_HZ


@pytest.mark.parametrize(
    ("column", "speed", "cy", "camera", "seen_s", "coming"),
    [
        (27, 10, 0.6, 0, 1, True),
        (20, 200, 0.6, 0, 1, True),  # it is past again by the next frame
        (27, -10, 0.6, 0, 1, False),
        (20, 10, 0.6, 0, 1, False),
        (27, 10, 0.4, 0, 1, False),  # behind the user
        (27, 10, 0.6, 1, 1, False),
        (27, 10, 0.6, 0, 0.5, False),
    ],
)
def test_only_a_nearer_track_that_will_cross_is_a_blocker(
    column, speed, cy, camera, seen_s, coming
):
    zeros = np.zeros((2, 2))
    ranking = Ranking(
        number=0,
        time_s=1.0,
        keys=np.array([[0, 0], [camera, 1]]),
        classes=np.zeros(2),
        seen_s=np.array([1, seen_s]),
        features=np.array([[0.5, 0.5, 0.03, 0.2, 0, 0], [0.4, cy, 0.03, 0.2, 0, 0]]),
        places=np.array([[30, 0], [column, 0]]),
        velocities=np.array([[0, 0], [speed, 0]]),
        spreads=zeros,
        relearned=zeros,
        widths=np.array([2, 2]),
        beams=zeros,
    )
    assert blocker_coming(ranking, 0, 1.1) == coming


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Bob passes in front of Ann at about 18.5 s. The wall is 6 m to the right."""
    people = {
        "ann": lambda t: (np.interp(t, [0, 7, 14, 28], [-3, 3, -3, 7]), 12),
        "bob": lambda t: (np.interp(t, [0, 14, 28], [-8, -5, 11]), 10.5),
    }
    tables = drawn(folder := tmp_path_factory.mktemp("wall"), people, 22 * RATE_HZ)
    tables["simulation"]["scene"] |= {"carriers": ["ann"], "wall": {"through": [[6, 0], [6, 1]]}}
    trial = LoopTrial(folder, tables, {"codebook": {"elevation": [-7, -7]}}, 15.0, False)
    trial.calibrate(14, interval="0.8 s")
    trial.looks = 10
    return trial


def served(path):
    with open_run(path) as run:
        return [decision["users"][0] for decision in run.notes("decision")]


def test_the_loop_leaves_the_direct_path_before_it_shuts(trial):
    early = trial.run(FRAMES, "early", anticipate=True)
    late = trial.run(FRAMES, "late")
    never = trial.run(FRAMES, "never", second_path=False)
    paths = [
        [user["path"] for user in served(trial.folder / f"{name}.h5")]
        for name in ("early", "late", "never")
    ]
    direct = never.powers[:, 0, 20:45].max(axis=1)
    shut = np.flatnonzero(direct < 0.2 * np.median(direct))
    before = slice(shut[0] - RATE_HZ, shut[0])
    assert any(paths[0][before]) and not any(paths[1][before]) and not any(paths[2])
    assert all(paths[0][frame] and paths[1][frame] for frame in shut)
    assert paths[0][-1] == paths[1][-1] == 0  # though Ann's track goes off with Bob
    assert early.outage_s < never.outage_s > 3 * late.outage_s and never.shut_s == 0
    # The beam that it takes points at Ann's image in the wall.
    frame = shut[0]
    image_m = 12 - np.interp(15 + frame / RATE_HZ, [14, 21], [-3, 2])
    sine = np.linspace(-0.866, 0.866, 64)[late.held[frame, 0]]
    assert abs(sine) == pytest.approx(image_m / np.linalg.norm([image_m, 12, 1.7]), abs=0.03)


def test_a_companion_who_blocks_nothing_costs_little(trial, tmp_path):
    """Bob keeps just ahead of Ann, so near to the surface that her ray passes over his head."""
    people = {"ann": lambda t: (t - 18, 12), "bob": lambda t: ((t - 18) / 3, 4)}
    drawn(tmp_path, people, 22 * RATE_HZ)
    files = {"clip": str(tmp_path / "clip.avi"), "tracks": str(tmp_path / "tracks.csv")}
    truth = trial.run(FRAMES, "companion", {"simulation": {"scene": files}}, anticipate=True)
    assert 0 < sum(user["path"] for user in served(trial.folder / "companion.h5")) <= FRAMES / 5
    assert truth.power_share > 0.8


def test_a_run_that_took_the_second_path_replays(trial, tmp_path):
    trial.run(FRAMES, "stills", stills=True, anticipate=True)
    bench = {"replay": {"run": str(trial.folder / "stills.h5")}, "geometry": {"tx": [10, 6, -20]}}
    run_campaign(trial.folder / "stills.toml", bench, tmp_path / "again.h5")
    first, again = served(trial.folder / "stills.h5"), served(tmp_path / "again.h5")
    assert any(user["path"] for user in again)
    assert [user["probes"] for user in again] == [user["probes"] for user in first]
