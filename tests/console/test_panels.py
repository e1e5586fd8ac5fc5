import base64
import json
from dataclasses import replace

import numpy as np
from support.core import write_bench, write_sweep

from hil import open_run, run_campaign
from hil.rf.propagation import direction, wave
from hil.rf.surface import SurfaceModel
from hil.ui.console import panels
from hil.ui.console.beam_map import AZIMUTHS_DEG, ELEVATIONS_DEG, NORMAL_FEED_M, BeamMap
from hil.ui.console.follower import Follower


def test_a_phase_ramp_points_where_the_grating_equation_says():
    model = SurfaceModel.ideal(16, 16, 0.005, 2)  # half a wavelength at 30 GHz
    beam_map = BeamMap(model, 29.9792458e9, NORMAL_FEED_M)
    assert abs(beam_map.gain_db(np.zeros((16, 16), np.uint8)).max()) < 0.01
    # A quarter turn more delay in each column to the right leans the beam right: sin = 1/2.
    ramp = np.tile(np.arange(16, dtype=np.uint8) % 4, (16, 1))
    for pattern, expected in ((ramp, (0, 30)), (ramp.T, (-30, 0))):
        gain_db = beam_map.gain_db(pattern)
        row, column = np.unravel_index(gain_db.argmax(), gain_db.shape)
        assert (ELEVATIONS_DEG[row], AZIMUTHS_DEG[column]) == expected


def test_the_quick_sum_equals_the_plain_one_on_a_bent_surface():
    flat = SurfaceModel.ideal(4, 6, 0.02, 1)
    positions_m = flat.positions_m + np.outer(flat.positions_m[:, 0] ** 2, [0, 0, 5])
    model, feed_m = replace(flat, positions_m=positions_m), (-1, 0.2, 2)
    (pattern,) = model.random_patterns(1, np.random.default_rng(0))
    weights = wave(positions_m, feed_m, 6e9, 1.0) * model.reflection(pattern, 6e9)[0]
    towards = direction(AZIMUTHS_DEG, ELEVATIONS_DEG[:, None])
    plain = abs(wave(positions_m, 1e5 * towards, 6e9, 0.0)[..., 0] @ weights[:, 0])
    plain = (plain * np.sqrt(towards[..., 2].clip(0)))[:, 2:-2]
    quick = 10 ** (BeamMap(model, 6e9, feed_m).gain_db(pattern)[:, 2:-2] / 20)
    np.testing.assert_allclose(quick / quick.max(), plain / plain.max(), atol=1e-3)


def test_a_long_trace_is_thinned_without_losing_a_notch():
    trace = np.ones(100_001, np.complex64)
    trace[31_415] = 1e-3
    header = {"frequencies_hz": np.linspace(1e9, 2e9, len(trace)), "phase": "coherent", "unit": "1"}
    panel = panels.trace_panel(trace, header)
    assert len(panel["db"]) <= panels.MAX_TRACE_POINTS
    assert (panel["db"].min(), panel["x"][panel["db"].argmin()]) == (-60, 1.31415)


def test_a_shape_is_sent_as_its_skin():
    complete = np.ones((4, 4, 4), bool)
    visible = complete & (np.arange(4) == 0)
    panel = panels.shape_panel({}, {"visible": visible, "complete": complete})
    voxels = np.frombuffer(base64.b64decode(panel["voxels"]), np.uint8).reshape(-1, 4)
    assert len(voxels) == 4**3 - 2**3
    assert ((voxels[:, 3] == 255) == (voxels[:, 2] == 0)).all()


def test_a_run_too_short_to_be_caught_live_is_shown_from_its_file(tmp_path):
    bench, display = write_bench(tmp_path), panels.Display()
    run_campaign(write_sweep(tmp_path, "random = 3"), bench, tmp_path / "run.h5")
    follower = Follower(tmp_path / "run.h5", display)
    with open_run(follower.path) as run:
        follower.catch_up(run)
        shown = json.loads(display.changes({}))
        assert base64.b64decode(shown["pattern"]["states"]) == run.states[2].tobytes()
        np.testing.assert_allclose(
            shown["trace"]["db"], 20 * np.log10(abs(run.response[2])), atol=0.01
        )
    assert (follower.end["status"], len(shown["history"]["rows"])) == ("finished", 3)


def test_many_beams_are_thinned_and_drawn_in_the_order_of_their_angles():
    angles_deg = np.array([10.0, -10.0, 0.0])
    levels_db = np.arange(40)[:, None] + angles_deg
    about = {"names": list(map(str, range(40))), "axis": "azimuth", "unit": "deg"}
    panel = panels.curves_panel(about, {"angles_deg": angles_deg, "levels_db": levels_db})
    assert panel["names"] == ["0", "5", "10", "15", "20", "25", "30", "35"]
    assert panel["rows"] == [[at, None, *range(at, at + 40, 5)] for at in (-10, 0, 10)]
