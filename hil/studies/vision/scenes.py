"""The beam paper's data sets (its section V-B), made on the simulated street."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from hil.beam.codebook import steered_codebook
from hil.beam.detectors.boxes import SCORE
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
# Least scores of a box: the detector's usual one, and one for predictors that are told the score.
SURE_SCORE, WEAK_SCORE = 0.35, 0.1
_SCENE_GAP_S = 1.3  # long enough for every vehicle to move by several beams


@dataclass(frozen=True)
class Scenes:
    """One camera's scenes. Those from `split` on are later traffic, and are only tested on."""

    inputs: np.ndarray  # (scenes, most boxes, FEATURES): equation 9, with the score for the 1
    targets: np.ndarray  # (scenes, beams) bool: equation 10
    split: int
    earlier_scenes: np.ndarray  # which training scene each of their users is in, and
    earlier_rates: np.ndarray  # (users, beams) their rates
    user_scenes: np.ndarray  # (users,) which test scene each test user is in, from 0
    rates: np.ndarray  # (users, beams) of the test users
    rates_before: np.ndarray  # the same, one frame earlier
    codebook_shape: tuple[int, int]
    true_inputs: np.ndarray  # the simulator's own boxes, whose score is their visible share
    codebook: str = ""  # its identity
    camera: int = 0

    def thresholded(self, least_score: float = SURE_SCORE) -> "Scenes":
        """With inputs as the paper has them: a box counts in full, or not at all."""
        kinds, boxes = np.split(self.inputs, [len(KINDS)], axis=2)
        kept = kinds.max(axis=2, keepdims=True) >= least_score
        inputs = np.concatenate([kinds > 0, boxes], axis=2) * kept
        return replace(self, inputs=inputs[:, : max(kept.sum(axis=1).max(), 1)])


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
    reflections = reflections.astype(np.complex64)
    found: list[np.ndarray] = []
    true, rates, before, time_s = [], [], [], 0.0
    with closing(create_detector(DetectorSettings(kind="street", score=WEAK_SCORE))) as detector:
        while len(found) < count:
            time_s += _SCENE_GAP_S
            boxes, in_view = street.boxes(camera, time_s)
            if not len(ids := np.intersect1d(in_view, street.traffic.covered(time_s))):
                continue
            true.append(boxes[np.argsort(-boxes[:, SCORE])])
            rates.append(street.vehicle_rates(reflections, SUBCARRIERS_HZ, time_s, ids))
            if len(found) >= split:
                before.append(
                    street.vehicle_rates(reflections, SUBCARRIERS_HZ, time_s - FRAME_S, ids)
                )
            found.append(detector.detect(Frame(street.render(camera, time_s), time_s, 0)).boxes)
            advance()
    owners, users = np.repeat(np.arange(count), [*map(len, rates)]), np.vstack(rates)
    targets = np.zeros((count, len(codebook)), bool)
    targets[owners, users.argmax(axis=1)] = True
    test = owners >= split
    return Scenes(
        _padded(found), targets, split, owners[~test], users[~test], owners[test] - split,
        users[test], np.vstack(before), codebook.shape, _padded(true), codebook.identity, camera,
    )  # fmt: skip


def _padded(boxes: list[np.ndarray]) -> np.ndarray:
    rows = max(1, *map(len, boxes))
    return np.stack([box_set(some, len(KINDS), rows, scored=True) for some in boxes])
