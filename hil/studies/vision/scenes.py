"""The beam paper's data sets (its section V-B), made on the simulated street."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from hil.beam.codebook import steered_codebook
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.beam.predictor.onnx_file import box_set
from hil.devices import Frame
from hil.drivers.boards.profile import load_profile
from hil.sim.flaws import Flaws, FlawSettings
from hil.sim.scenes.street.scene import STATION_M
from hil.sim.scenes.street.traffic import KINDS
from hil.studies.detector.examples import lone_street

CAMERAS = {"camera 4": 1, "camera 5": 0}  # the paper's names for a side view and the central one
SUBCARRIERS_HZ = np.linspace(27.95e9, 28.05e9, 32)
FEATURES = len(KINDS) + 4
TEST_SHARE = 0.2
FRAME_S = 1 / 30
_SCENE_GAP_S = 1.3  # long enough for every vehicle to move by several beams


@dataclass(frozen=True)
class Scenes:
    """One camera's scenes. Those from `split` on are later traffic, and are only tested on."""

    inputs: np.ndarray  # (scenes, most boxes, FEATURES): equation 9
    targets: np.ndarray  # (scenes, beams) bool: equation 10
    split: int
    earlier_scenes: np.ndarray  # which training scene each of their users is in, and
    earlier_rates: np.ndarray  # (users, beams) their rates
    user_scenes: np.ndarray  # (users,) which test scene each test user is in, from 0
    rates: np.ndarray  # (users, beams) of the test users
    rates_before: np.ndarray  # the same, one frame earlier
    codebook_shape: tuple[int, int]


def make_scenes(
    camera: int, count: int, seed: int, advance: Callable[[], object] = lambda: None
) -> Scenes:
    """Every vehicle in view and within the coverage is a user, hidden or not."""
    model = load_profile("pin-32x8").model
    street = lone_street(seed, model)
    codebook = steered_codebook(model, street.radio.carrier_hz, STATION_M)
    flaws = Flaws(FlawSettings(), model, np.random.default_rng(seed))
    carrier = np.array([street.radio.carrier_hz])
    reflections = np.stack([flaws.reflection(p.ravel(), carrier)[:, 0] for p in codebook.patterns])
    split = count - max(1, round(TEST_SHARE * count))
    found: list[np.ndarray] = []
    reflections = reflections.astype(np.complex64)
    rates, before, time_s = [], [], 0.0
    with closing(create_detector(DetectorSettings(kind="street"))) as detector:
        while len(found) < count:
            time_s += _SCENE_GAP_S
            ids = np.intersect1d(street.boxes(camera, time_s)[1], street.traffic.covered(time_s))
            if not len(ids):
                continue
            rates.append(street.vehicle_rates(reflections, SUBCARRIERS_HZ, time_s, ids))
            if len(found) >= split:
                before.append(
                    street.vehicle_rates(reflections, SUBCARRIERS_HZ, time_s - FRAME_S, ids)
                )
            found.append(detector.detect(Frame(street.render(camera, time_s), time_s, 0)).boxes)
            advance()
    return gathered(found, rates, before, codebook.shape)


def gathered(
    found: list[np.ndarray],
    rates: list[np.ndarray],
    before: list[np.ndarray],
    shape: tuple[int, int],
) -> Scenes:
    """From each scene's boxes and users' rates, and the test scenes' rates of a frame before."""
    rows, split = max(1, *map(len, found)), len(found) - len(before)
    inputs = np.stack([box_set(boxes, len(KINDS), rows) for boxes in found])
    owners, users = np.repeat(np.arange(len(rates)), [*map(len, rates)]), np.vstack(rates)
    targets = np.zeros((len(found), users.shape[1]), bool)
    targets[owners, users.argmax(axis=1)] = True
    test = owners >= split
    return Scenes(
        inputs, targets, split, owners[~test], users[~test],
        owners[test] - split, users[test], np.vstack(before), shape,
    )  # fmt: skip
