"""The loop on the simulated street, from pixels and through the drivers."""

import re
import shutil
import threading

import numpy as np
import pytest

from hil import load_bench, open_run, record
from hil.beam.calibrate import load_codebook
from hil.beam.detectors.boxes import Detections, no_boxes
from hil.beam.files import fit_file
from hil.beam.pipeline import watch as watch_module
from hil.beam.predictor.model import load_model
from hil.beam.predictor.samples import Samples
from hil.beam.probing.readings import strengths
from hil.campaign.runner import resume, run_campaign
from hil.control import Control
from hil.errors import DeviceError, InputError, Stopped
from hil.studies.beam.street import StreetTrial
from hil.ui.report.build import job_sections


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    trial = StreetTrial(tmp_path_factory.mktemp("street"), seed=0, points=256)
    trial.calibrate(20, interval="0.5 s", stills=True)
    return trial


@pytest.fixture(scope="module")
def usual(trial):
    return trial.run(90, image_every=30)


def decisions(path):
    with open_run(path) as run:
        return list(run.notes("decision"))


def events(path):
    with open_run(path) as run:
        return " ".join(event["text"] for event in run.events)


def campaign(trial, folder, text):
    shutil.copy(trial.folder / "beam-calibration.h5", folder / "model.h5")
    codebook = "codebook = {elevation = [-22, -7], elevations = 4}"
    (folder / "beam.toml").write_text(f'[beam]\nmodel = "model.h5"\n{codebook}\n{text}\n')
    return folder / "beam.toml"


def test_few_probes_keep_nearly_the_exhaustive_rate(trial, usual):
    assert usual.share > 0.98
    assert usual.probes_each < 2.5
    assert max(share for _, share in usual.baselines((12,))["Most frequent beams"]) < 0.8


def test_every_probe_and_decision_is_recorded(trial, usual):
    recorded = decisions(trial.folder / "beam.h5")
    probed = [beam for d in recorded for beam, _ in d["users"][0]["probes"]]
    with load_bench(trial.bench_file) as bench, open_run(trial.folder / "beam.h5") as run:
        patterns = load_codebook(trial.folder / "beam.toml", bench).patterns
        assert (run.states[:] == patterns[probed]).all()
        assert sorted(run.image_names) == [f"camera0-frame{n:07}" for n in (0, 30, 60)]
    assert [d["frame"] for d in recorded] == list(range(90))
    assert all(len(track["beams"]) == 4 for track in recorded[-1]["tracks"])


def test_lock_step_is_repeatable(trial, usual):
    trial.run(30, "again")
    assert decisions(trial.folder / "again.h5") == decisions(trial.folder / "beam.h5")[:30]


def test_reports_and_a_fit_from_the_run(trial, usual, tmp_path):
    with open_run(trial.folder / "beam.h5") as run:
        assert len(job_sections(run)[0].pictures) == 3
    with open_run(trial.folder / "beam-calibration.h5") as run:
        assert "Camera 0 lacks sweeps at" in job_sections(run)[0].text
        stored = run.summaries["model"]["cameras"]
    assert fit_file(trial.folder / "beam-calibration.h5", tmp_path / "m")["cameras"] == stored
    assert load_model(tmp_path / "m").codebook is not None


def test_a_knocked_camera_costs_nothing_and_is_followed(trial):
    knock = {"time": 3600.7, "shift": 0.05}
    truth = trial.run(300, "knock", {"simulation": {"scene": {"knock": knock}}})
    assert truth.achieved[21:75].sum() > 0.97 * truth.rates[21:75].max(axis=2).sum()
    assert re.search(r"has moved by about \+[456]% ", events(trial.folder / "knock.h5"))
    followed = [  # from 2 s after the knock: the carrier's box, its first beam, and the best beam
        (track["box"], track["beams"][0], truth.rates[frame, 0].argmax())
        for frame, decision in enumerate(decisions(trial.folder / "knock.h5")[81:], 81)
        for track in decision["tracks"]
        if track["id"] == decision["users"][0]["track"] and truth.powers[frame].max() > 0.3
    ]
    boxes, first, best = map(np.array, zip(*followed, strict=True))
    unshifted = load_model(trial.folder / "beam-calibration.h5").rank(Samples(boxes), 1)[:, 0]
    assert len(best) > 100 and np.median(abs(unshifted % 64 - best % 64)) >= 3
    misses = first % 64 - best % 64
    assert abs(misses.mean()) < 0.5 and np.mean(abs(misses) <= 1) > 0.9


def test_the_radio_is_followed_while_the_camera_is_dead(trial):
    frozen = {"kind": "frozen", "device": "camera", "after": 20, "count": 1}
    changes = {"simulation": {"faults": {"schedule": [frozen]}}, "camera": {"timeout": "50 ms"}}
    truth = trial.run(70, "dead", changes)
    alive = [d["cameras"][0]["alive"] for d in decisions(trial.folder / "dead.h5")]
    assert (alive[0], alive[30], alive[-1]) == (True, False, True)
    assert "frozen" in events(trial.folder / "dead.h5")
    assert truth.share > 0.9
    with open_run(trial.folder / "dead.h5") as run:
        (section,) = job_sections(run)
    ((start_s, length_s, what, _),) = section.tables[0].rows
    assert (what, float(start_s), float(length_s)) == (
        "camera 0 lost",
        pytest.approx(alive.index(False) / 30, abs=0.15),
        pytest.approx(alive.count(False) / 30, abs=0.15),
    )
    assert [len(figure.layout.shapes) for figure in section.figures] == [1, 1]


def test_an_outage_of_the_board_is_named_in_the_report(trial):
    unplug = {"kind": "unplug", "device": "surface", "after": 100, "count": 3}
    trial.run(30, "unplugged", {"simulation": {"faults": {"schedule": [unplug]}}})
    with open_run(trial.folder / "unplugged.h5") as run:
        assert [row[2] for row in job_sections(run)[0].tables[0].rows] == ["surface lost"]


def test_a_calibration_replays_scene_by_scene(trial, tmp_path):
    recording, replay = trial.folder / "beam-calibration.h5", tmp_path / "replay.toml"
    replay.write_text(f'[replay]\nrun = "{recording.as_posix()}"\n[geometry]\ntx = [20, 4, 35]\n')
    with open_run(recording) as run:
        sweeps = list(run.notes("sweep"))
    path = campaign(trial, tmp_path, 'detector = "street"')
    with load_bench(replay) as bench, record(bench, tmp_path / "mine.h5") as session:
        patterns, beams = load_codebook(path, bench).patterns, [200, 7, 130, 7]
        for sweep in sweeps:
            assert bench.cameras[0].read().image.shape == (360, 640, 3)
            heard = [strengths(trace, 1, True)[0][0] for trace in session.measure(patterns[beams])]
            np.testing.assert_allclose(np.square(heard), np.take(sweep["powers"], beams), 1e-5)
        assert bench.cameras[0].read() is None
    run_campaign(path, replay, tmp_path / "loop.h5")
    held = [decision["users"][0]["beam"] for decision in decisions(tmp_path / "loop.h5")]
    shares = [
        sweep["powers"][beam] / max(sweep["powers"])
        for sweep, beam in zip(sweeps, held, strict=True)
        if sweep["place"] and beam is not None
    ]
    assert len(shares) > 10 and np.median(shares) > 0.9


def test_a_run_with_stills_replays(trial, tmp_path):
    trial.run(40, "stills", stills=True)
    replay = {"replay": {"run": str(trial.folder / "stills.h5")}, "geometry": {"tx": [20, 4, 35]}}
    run_campaign(campaign(trial, tmp_path, 'detector = "street"'), replay, tmp_path / "again.h5")
    first, again = (
        [decision["users"][0] for decision in decisions(path)]
        for path in (trial.folder / "stills.h5", tmp_path / "again.h5")
    )
    assert [user["probes"] for user in again] == [user["probes"] for user in first]
    assert np.mean([a["beam"] == b["beam"] for a, b in zip(first, again, strict=True)]) > 0.85
    assert again[-1]["state"] == "camera"
    # Another detector wants other probes, and makes do with those that there are.
    summary = run_campaign(campaign(trial, tmp_path, ""), replay, tmp_path / "motion.h5")
    assert summary["results"]["beam"]["frames"] == 40


def small_calibration(folder, more):
    (folder / "bench.toml").write_text(
        '[surface]\nprofile = "pin-32x8"\n[receiver]\nprofile = "keysight-pna"\npoints = 16\n'
        '[geometry]\ntx = [20, 4, 35]\n[camera]\ntimeout = "50 ms"\n'
        f'[simulation.scene]\nkind = "street"\nsnr = -40\n{more}'
    )
    (folder / "c.toml").write_text("[beam_calibrate]\nsweeps = 6\ncodebook.azimuths = 8\n")
    return folder / "c.toml", folder / "bench.toml", folder / "c.h5"


def test_a_calibration_waits_for_its_camera_and_resumes_with_more_sweeps(tmp_path):
    frozen = '[simulation.faults]\nschedule = [{kind = "frozen", device = "camera", after = 5}]\n'
    files = small_calibration(tmp_path, frozen)
    with pytest.raises(InputError, match="of 6 sweeps"):
        run_campaign(*files)
    with open_run(files[2]) as run:
        lost, back = (event["point"] for event in run.events)
        assert lost == back < len(run)
    with pytest.raises(InputError, match="of 12 sweeps"):
        resume(files[2])
    files = small_calibration(tmp_path, frozen + '[limits]\npatience = "0.5 s"')
    with pytest.raises(DeviceError, match="No camera has given boxes"):
        run_campaign(*files, overwrite=True)


def test_a_click_steers_and_a_stopped_run_resumes(trial, tmp_path):
    control, out, clicked = Control(), tmp_path / "run.h5", {}

    def operator(message):
        if message.topic != "beam.decision":
            return
        frame, tracks = message.body["frame"], message.body["tracks"]
        if frame == 5:
            others = [t for t in tracks if t["id"] != message.body["users"][0]["track"]]
            clicked.update(min(others, key=lambda track: abs(track["box"][0] - 0.5)))
            cx, cy = clicked["box"][:2]
            control.requests.put({"steer": {"camera": 0, "cx": cx, "cy": cy}})
        elif frame == 8:
            control.requests.put({"steer": None})
            control.requests.put({"steer": {"cx": "left"}})
        elif frame == 10:
            control.stop()

    path = campaign(trial, tmp_path, 'frames = 20\ndetector = "street"')
    with pytest.raises(Stopped):
        run_campaign(path, trial.bench_file, out, control=control, listeners=[operator])
    assert out.stat().st_size < (tmp_path / "model.h5").stat().st_size / 3
    (tmp_path / "model.h5").unlink()
    assert resume(out)["results"]["beam"]["frames"] == 20
    users = [d["users"][0] for d in decisions(out)]
    assert [n for n, user in enumerate(users) if user["state"] == "steered"] == [6, 7, 8]
    assert users[7]["track"] == clicked["id"]
    assert "Not steered" in events(out)


def test_a_stuck_detector_does_not_hold_up_a_live_loop(trial, tmp_path, monkeypatch):
    """The detector answers only once the loop has made its last decision."""
    served, calls = threading.Event(), []

    class Stuck:
        names = {}

        def detect(self, frame):
            calls.append(frame.sequence)
            assert served.wait(120)
            return Detections(no_boxes(), frame.captured_s)

        def close(self):
            pass

    def watch(message):
        if message.topic == "beam.decision" and message.body["frame"] == 9:
            served.set()

    monkeypatch.setattr(watch_module, "create_detector", lambda *_: Stuck())
    bench = tmp_path / "bench.toml"
    bench.write_text(trial.bench_file.read_text().replace("seed = 0", "real_time = true"))
    run_campaign(
        campaign(trial, tmp_path, "frames = 10"), bench, tmp_path / "r.h5", listeners=[watch]
    )
    recorded = decisions(tmp_path / "r.h5")
    assert len(recorded) == 10
    assert all(d["cameras"][0]["age_s"] is None for d in recorded)
    assert any(d["probes"] for d in recorded)


def test_without_a_receiver_the_board_follows_the_largest_object(trial, tmp_path):
    bench = tmp_path / "bench.toml"
    bench.write_text(
        '[surface]\nprofile = "pin-32x8"\n[camera]\n[geometry]\ntx = [20, 4, 35]\n'
        '[simulation.scene]\nkind = "street"\n'
    )
    path = campaign(trial, tmp_path, 'frames = 20\ndetector = "street"')
    assert run_campaign(path, bench, tmp_path / "r.h5")["points"] == 0
    assert len({d["users"][0]["beam"] for d in decisions(tmp_path / "r.h5")}) > 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-22", "-20", "another codebook"),
        ("elevations = 4", "elevations = 1", "range of elevation"),
        ("elevations = 4", "elevations = 40", "limit of 1024"),
        ("frames = 1", 'detector = "missing.onnx"', "does not exist"),
    ],
)
def test_what_cannot_work_is_refused(trial, tmp_path, old, new, message):
    path = campaign(trial, tmp_path, "frames = 1")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        run_campaign(path, trial.bench_file, tmp_path / "r.h5")
    assert not (tmp_path / "r.h5").exists()


def test_a_real_clip_switches_the_board_with_no_model(data, tmp_path):
    clip = (data / "video" / "vtest-first-250.mp4").as_posix()
    (tmp_path / "bench.toml").write_text(
        '[surface]\nprofile = "open-source-ris"\n[receiver]\nprofile = "keysight-pna"\n'
        f'[camera]\nsource = "{clip}"\n[geometry]\ntx = [-1, 0, 1.5]\nrx = [1.5, 0, 2.6]\n'
        "[simulation]\n"
    )
    (tmp_path / "beam.toml").write_text("[beam]\nframes = 40\n")
    run_campaign(tmp_path / "beam.toml", tmp_path / "bench.toml", tmp_path / "r.h5")
    recorded = decisions(tmp_path / "r.h5")
    assert [d["cameras"][0]["sequence"] for d in recorded] == list(range(40))
    assert len(recorded[-1]["tracks"]) >= 2
    assert np.mean([d["probes"] for d in recorded[20:]]) < 3
    with load_bench(tmp_path / "bench.toml") as bench:
        band_hz = bench.receiver.frequencies_hz
        patterns = load_codebook(tmp_path / "beam.toml", bench).patterns
        levels = [abs(bench.stand_in.world.s21_of(p, band_hz, 0)).mean() for p in patterns]
    assert levels[recorded[-1]["users"][0]["beam"]] > 0.94 * max(levels)


MINE = """
import numpy as np

class Line:
    def __init__(self, setup):
        rows, self.columns = setup.shape
        self.fit = np.polyfit(setup.features[:, 0], setup.beams % self.columns, 3)
        self.row = int(np.median(setup.beams // self.columns))

    def predict(self, features):
        column = np.polyval(self.fit, features[:, 0]).clip(0, self.columns - 1)
        return self.row * self.columns + column

class Scores(Line):
    def predict(self, features):
        return -abs(np.arange(256) - Line.predict(self, features)[:, None]).clip(0, 3)

    def learn(self, observation):
        return f"heard user {observation.user}"

class Wrong(Line):
    def predict(self, features):
        return features[:, 0] * 1000
"""


def test_a_users_predictor_beside_the_campaign_runs_in_the_loop(trial):
    (trial.folder / "mine.py").write_text(MINE)
    for name in ("Line", "Scores"):
        assert trial.run(30, name, predictor=f"mine:{name}").share > 0.9
        recorded = decisions(trial.folder / f"{name}.h5")
        assert recorded[-1]["users"][0]["state"] == "camera"
        assert len({t["beams"][0] // 64 for d in recorded for t in d["tracks"]}) <= 2
    assert "Camera 0: heard user 0" in events(trial.folder / "Scores.h5")
    with pytest.raises(InputError, match=r"beam\.predictor: Wrong\.predict must give"):
        trial.run(30, "wrong", predictor="mine:Wrong")


@pytest.mark.parametrize("points", [2, 11, 201])
def test_one_radio_is_not_passed_off_as_two_users(tmp_path, points):
    receiver = {"profile": "keysight-pna", "start": "5.5 GHz", "stop": "5.6 GHz", "points": points}
    bench = {"surface": {"profile": "open-source-ris"}, "receiver": receiver, "camera": {}}
    bench |= {"geometry": {"tx": [-1, 0, 1.5]}, "simulation": {}}
    summary = run_campaign({"beam": {"frames": 25, "users": 2}}, bench, tmp_path / "r.h5")
    assert "they are one radio" in summary["results"]["beam"]["warning"]


@pytest.mark.parametrize("radios", [1, 2])
def test_two_users_on_the_street_are_told_from_one(trial, tmp_path, radios):
    bench = tmp_path / "bench.toml"
    text = trial.bench_file.read_text().replace("points = 256", "points = 512")
    bench.write_text(text.replace("users = 1", f"users = {radios}"))
    summary = run_campaign(
        campaign(trial, tmp_path, "frames = 30\nusers = 2"), bench, tmp_path / "r.h5"
    )
    assert ("warning" in summary["results"]["beam"]) == (radios == 1)


def test_two_modems_are_served_by_a_named_surface(tmp_path):
    board, places_m = {"profile": "open-source-ris"}, {"phone": [1, 0, 2], "tablet": [-0.3, 0, 2]}
    modem = {"profile": "command", "unit": "dBm", "step": 1, "lag": "2 ms"}
    bench = {
        "surface": [
            board | {"name": "door", "position": [0, 0, -50], "facing": [0, 0, 1]},
            board | {"name": "wall"},
        ],
        "receiver": [modem | {"name": name, "position": at} for name, at in places_m.items()],
        "camera": {},
        "geometry": {"tx": [-1, 0, 1.5]},
        "simulation": {},
    }
    job = {"frames": 40, "surface": "wall", "readings": list(places_m)}
    assert "warning" not in run_campaign({"beam": job}, bench, tmp_path / "r.h5")["results"]["beam"]
    held = [user["beam"] for user in decisions(tmp_path / "r.h5")[-1]["users"]]
    sines = [x / np.hypot(x, z) for x, _, z in places_m.values()]
    np.testing.assert_allclose(np.linspace(-0.866, 0.866, 64)[held], sines, atol=0.04)
    with open_run(tmp_path / "r.h5") as run:
        assert run.states_wall[:].any() and not run.states_door[:].any()
