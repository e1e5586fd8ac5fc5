"""Patterns chosen from what has been seen, beside fixed designs, on smooth objects in noise.

A first batch is graded. The second is speckle that lights where the completion model then expects
the object, and is dimmed along the line of sight of each glint, to expose the edges beside it.
"""

from collections.abc import Sequence

import numpy as np

from hil.rf.scattering import Layout
from hil.sensing.design import design_patterns
from hil.sensing.design.graded import graded_patterns
from hil.sensing.measurement import Measurement
from hil.sensing.passes import reflections
from hil.sensing.reconstruct import Reconstruction, reconstruct
from hil.sensing.wideband.solver import Imager
from hil.sim.scenes.room.optics import Material, Optics, speckle
from hil.studies.imaging.score import on_turntable
from hil.studies.sensing.scores import f_score, iou
from hil.studies.sensing_setting import WIDEBAND_HZ, paper_layout, paper_surface

ROUGHNESS = 0.1  # the simulated room's
# Tuned on held-out training shapes.
FIRST_SHARE = 1 / 3  # of the patterns
NULL = 10.0  # times that the strongest glint's light is cut
EVEN = 0.01  # the light that every voxel gets, beside one that is sure to be occupied
SIGHTS = 14  # lines of sight for each unit of a direction's sine


def second_light(layout: Layout, first: Reconstruction) -> np.ndarray:
    """How brightly to light each voxel."""
    from scipy.ndimage import gaussian_filter, maximum, maximum_filter

    likely = gaussian_filter(maximum_filter(first.arrays["probability"], 3), 1) + EVEN
    rays = layout.region.centres_m - layout.elements_m.mean(axis=0)
    across = np.rint(SIGHTS * rays[:, :2] / np.linalg.norm(rays, axis=1, keepdims=True))
    sight = np.unique(across, axis=0, return_inverse=True)[1].ravel()
    glint = maximum(first.arrays["strength"].ravel() ** 2, sight, np.arange(sight.max() + 1))
    return likely.astype(float) / (1 + NULL * glint[sight].reshape(likely.shape))


class Trials:
    """On the paper's bench at 20³. `quickly` does without the slow solver of few patterns."""

    def __init__(self, quickly: bool = True) -> None:
        self._quickly = quickly
        self._model, self._layout = paper_surface(), paper_layout(grid=20)
        self._fixed: dict[tuple[str, int], tuple[np.ndarray, Imager]] = {}
        self._imager = Imager()

    def scores(
        self, voxels: np.ndarray, designs: Sequence[tuple[str, int]], snr_db: float, seed: int
    ) -> list[tuple[float, float]]:
        """Each design's IoU and F-score. The SNR is of one value under random patterns."""
        layout, random = self._layout, np.random.default_rng(seed)
        solid = on_turntable(voxels, layout.region, WIDEBAND_HZ, random)
        optics = Optics(layout.elements_m, layout.rx_m, WIDEBAND_HZ)
        field, skin_m = optics.echo(solid, Material(ROUGHNESS), speckle(solid, random))
        field = field * layout.feed(WIDEBAND_HZ)
        deviation = np.sqrt(np.mean(np.sum(abs(field) ** 2, axis=0)) / 2) / 10 ** (snr_db / 20)

        def measured(sent: np.ndarray) -> np.ndarray:
            noise = random.standard_normal((len(sent), 2 * len(WIDEBAND_HZ))).view(complex)
            return sent @ field + deviation * noise

        found = []
        for name, count in designs:
            adapts = name == "adaptive"
            key = ("graded", round(FIRST_SHARE * count)) if adapts else (name, count)
            sent, imager = self._design(*key)
            response = measured(sent)
            shape = self._solve(sent, response, imager)
            if adapts:
                light = second_light(layout, shape) if shape.summary["trusted"] else None
                more = graded_patterns(
                    self._model, layout, WIDEBAND_HZ[2::4], count - len(sent), random, light
                )
                more = reflections(self._model, more, WIDEBAND_HZ)
                both = np.vstack([sent, more]), np.vstack([response, measured(more)])
                shape = self._solve(*both, self._imager)
            overlap = iou(shape.arrays["complete"], solid.fill(layout.region) >= 0.25)
            found.append((overlap, f_score(layout.region, shape.arrays["visible"], skin_m)))
        return found

    def _design(self, name: str, count: int) -> tuple[np.ndarray, Imager]:
        if (name, count) not in self._fixed:
            patterns = design_patterns(self._model, self._layout, WIDEBAND_HZ, count, name)
            self._fixed[name, count] = reflections(self._model, patterns, WIDEBAND_HZ), Imager()
        return self._fixed[name, count]

    def _solve(self, sent: np.ndarray, response: np.ndarray, imager: Imager) -> Reconstruction:
        measurement = Measurement(self._layout, WIDEBAND_HZ, sent, response)
        return reconstruct(measurement, solver=imager.sketch if self._quickly else imager)
