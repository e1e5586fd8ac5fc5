"""The beam paper's data sets (its section V-B), made on the simulated street."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from hil.beam.codebook import steered_codebook
from hil.beam.detectors.boxes import CLASS
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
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
    earlier_best: np.ndarray  # the best beam of each user in the training scenes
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
    best, rates, before, time_s = [], [], [], 0.0
    with closing(create_detector(DetectorSettings(kind="street"))) as detector:
        while len(found) < count:
            time_s += _SCENE_GAP_S
            ids = np.intersect1d(street.boxes(camera, time_s)[1], street.traffic.covered(time_s))
            if not len(ids):
                continue
            now = street.vehicle_rates(reflections, SUBCARRIERS_HZ, time_s, ids)
            if len(found) >= split:
                rates.append(now)
                before.append(
                    street.vehicle_rates(reflections, SUBCARRIERS_HZ, time_s - FRAME_S, ids)
                )
            best.append(now.argmax(axis=1))
            found.append(detector.detect(Frame(street.render(camera, time_s), time_s, 0)).boxes)
            advance()
    inputs = np.zeros((count, max(1, *map(len, found)), FEATURES), np.float32)
    targets = np.zeros((count, len(codebook)), bool)
    for scene, boxes in enumerate(found):
        one_hot = np.eye(len(KINDS))[boxes[:, CLASS].astype(int)]
        inputs[scene, : len(boxes)] = np.hstack([one_hot, boxes[:, :4]])
        targets[scene, best[scene]] = True
    user_scenes = np.repeat(np.arange(len(rates)), [len(users) for users in rates])
    return Scenes(
        inputs, targets, split, np.concatenate(best[:split]),
        user_scenes, np.vstack(rates), np.vstack(before), codebook.shape,
    )  # fmt: skip
