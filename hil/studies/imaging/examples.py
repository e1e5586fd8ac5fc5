"""Training examples: objects measured by physical optics, and imaged as the product images them."""

import base64
from functools import lru_cache

import numpy as np

from hil.completion.images import FLOOR_DB
from hil.rf.propagation import LIGHT_M_S, phasors, wavenumber
from hil.sensing.measurement import Measurement
from hil.sensing.whole_shape import cube_around, image_evidence
from hil.sensing.wideband.reweighting import EchoModel, reweight
from hil.sim.scenes.room.optics import Optics, speckle
from hil.sim.scenes.room.solid import SAMPLES, Solid
from hil.studies.completion.shapes import SIDE
from hil.studies.imaging import benches, objects
from hil.studies.imaging.benches import Random, SweptBench

OBJECTS = 16  # in a block, which share a bench
KINDS = ("paper", "small", "paper", "other", "paper", "paper", "other", "paper")  # block by block
GIVEN_SHARE = 0.67  # of the objects, where there is a set of shapes; the rest are procedural
FULL = SAMPLES**3  # a stored voxel's value when it is filled
STEP_DB = 0.5  # of a stored image, from FLOOR_DB


class DenseModel(EchoModel):
    """The same model as one matrix, which is many times quicker for a block of views."""

    def __init__(self, bench: SweptBench) -> None:
        layout, frequencies_hz, reflection = bench
        silent = np.zeros((len(reflection), len(frequencies_hz)), complex)
        super().__init__(Measurement(layout, frequencies_hz, reflection, silent))
        self._rows, points_m, self._shape = None, self.lattice.points_m, silent.T.shape
        sent = [self.mixer.sent(tone).T for tone in range(len(frequencies_hz))]
        matrix = np.empty((len(points_m), *self._shape), np.complex64)
        for block in layout.blocks(len(points_m)):
            amplitude, length_m = layout.echo_paths(points_m[block])
            amplitude /= np.linalg.norm(amplitude, axis=1, keepdims=True)
            for tone, k in enumerate(wavenumber(frequencies_hz).astype(np.float32)):
                matrix[block, tone] = phasors(k * length_m, amplitude) @ sent[tone]
        self._matrix = matrix.reshape(len(points_m), -1)

    def choose(self, variance: np.ndarray) -> None:
        pass

    def responses(self, strengths: np.ndarray) -> np.ndarray:
        return (self._matrix.T @ strengths).reshape(*self._shape, -1)

    def image(self, responses: np.ndarray) -> np.ndarray:
        return (self._matrix @ responses.reshape(-1, responses.shape[2]).conj()).conj()

    survey = image


def pack(solids: list[np.ndarray]) -> str:
    return base64.b64encode(np.packbits(np.array(solids, bool)).tobytes()).decode()


def unpack(packed: str) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8))
    return bits.view(bool).reshape(-1, SIDE, SIDE, SIDE)


def make_block(packed: str, kind: str, count: int, seed: list[int]) -> dict[str, np.ndarray]:
    """For each view: its image, the truth as the bench saw it, and which object it is of."""
    random, given = np.random.default_rng(seed), unpack(packed)
    bench, model = _paper() if kind == "paper" else _with_model(benches.draw_bench(kind, random))
    region, wavelength_m = bench.layout.region, LIGHT_M_S / bench.frequencies_hz.mean()
    responses, fills, owners, angles = [], [], [], []
    for number in range(count):
        angles_deg, own = _angles_deg(random), number < len(given)
        fill = objects.given_fill(given[number], random) if own else objects.made_fill(random)
        turntable, stretch = len(angles_deg) > 1 or random.random() < 0.4, random.random() < 0.6
        solid = objects.stand(*fill, region, wavelength_m, random, turntable, 0.1 * own * stretch)
        turned = [solid.turned(angle_deg, region.center_m) for angle_deg in angles_deg]
        responses += _measure(bench, turned, random)
        fills += [np.rint(FULL * each.fill(cube_around(region))) for each in turned]
        owners += [number] * len(turned)
        angles += list(angles_deg)
    view = Measurement(*bench, responses[0])
    evidence = image_evidence(view, list(zip(angles, reweight(model, responses), strict=True)))
    return {
        "image": np.rint((evidence.images_db - FLOOR_DB) / STEP_DB).clip(0, 255).astype(np.uint8),
        "views": evidence.views.astype(np.float32),
        "bench": evidence.bench.astype(np.float32),
        "fill": np.array(fills, np.uint8),
        "object": np.array(owners),
    }


def received(
    field: np.ndarray, reflection: np.ndarray, snr_db: float, random: Random
) -> np.ndarray:
    """(K, F) responses to an (M, F) field, with noise, at a gain that nobody is told."""
    clean = reflection @ field
    noise = random.standard_normal((len(clean), 2 * clean.shape[1])).view(complex) / np.sqrt(2)
    gain = np.exp(random.normal() + 2j * np.pi * random.random())
    return gain * (clean / (clean.std() + 1e-30) + 10 ** (-snr_db / 20) * noise)


def _measure(bench: SweptBench, turned: list[Solid], random: Random) -> list[np.ndarray]:
    layout, (rx_m, feed) = bench.layout, benches.draw_flaws(bench, random)
    optics = Optics(
        layout.elements_m, rx_m, bench.frequencies_hz, benches.draw_walls(layout, random)
    )
    material, rough = benches.draw_material(random), speckle(turned[0], random)
    # Some examples do without second bounces or the walls' shadows, so that neither is relied on.
    twice, shaded, usual, poor = random.random(4) < (0.7, 0.7, 0.6, 0.6)
    snr_db = 30 if usual else random.uniform(0, 40) if poor else random.uniform(20, 45)
    fields = [optics.echo(solid, material, rough, twice)[0] for solid in turned]
    if shaded:
        fields = [f + optics.room(s) - optics.room() for f, s in zip(fields, turned, strict=True)]
    return [received(field * feed, bench.reflection, snr_db, random) for field in fields]


def _angles_deg(random: Random) -> np.ndarray:
    count = random.choice([1, 8, 4, 0], p=[0.45, 0.3, 0.07, 0.18])
    if count:
        return np.arange(count) * 360 / count
    return np.append(0, random.uniform(0, 360, random.integers(1, 5)))


def _with_model(bench: SweptBench) -> tuple[SweptBench, DenseModel]:
    return bench, DenseModel(bench)


@lru_cache(maxsize=1)
def _paper() -> tuple[SweptBench, DenseModel]:
    return _with_model(benches.draw_bench("paper", np.random.default_rng(0)))
