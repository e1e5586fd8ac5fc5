"""The wideband solver: image each view, check the images, and mark the voxels that echoed."""

from dataclasses import dataclass, replace

import numpy as np

from hil.sensing import limits
from hil.sensing.check import judge_image
from hil.sensing.measurement import Measurement
from hil.sensing.result import SelfCheck, Sensed
from hil.sensing.turntable import fuse
from hil.sensing.wideband import focus
from hil.sensing.wideband.reweighting import EchoImage, EchoModel, reweight
from hil.sensing.wideband.sparse_bayes import SparseBayes, are_few
from hil.sensing.wideband.synthetic_aperture import is_one_aperture, synthesise
from hil.sensing.wideband.thresholding import find_surfaces

LEAST_NOISE = 0.03  # of the power, in thresholding: what errors in the model leave is not white
GIVE_THE_DELAY = (
    "Give cable_delay, or calibrate the bench. This run needs no repeating: "
    "hil sense reconstruct takes --cable-delay."
)


@dataclass(frozen=True, eq=False)
class ImagedView:
    angle_deg: float
    image: EchoImage
    echoes: focus.Echoes
    sensed: Sensed  # as the bench saw it, with this view's own verdict


class Imager:
    """The solver, with a memory of its views, so that a job can image them while it measures."""

    def __init__(self) -> None:
        self._model: tuple[np.ndarray, EchoModel] | None = None
        self._few: tuple[np.ndarray, SparseBayes] | None = None
        self._views: dict[float, tuple[np.ndarray, ImagedView]] = {}

    def views(self, measurement: Measurement, quickly: bool = False) -> list[ImagedView]:
        """`quickly` does without the slow solver of few patterns, and remembers nothing."""
        views = []
        for angle_deg, view in measurement.views().items():
            known = self._views.get(angle_deg)
            if known is None or not np.array_equal(known[0], view.response):
                known = view.response, self._image(angle_deg, view, quickly)
                if not quickly:
                    self._views[angle_deg] = known
            views.append(known[1])
        return views

    def _image(self, angle_deg: float, view: Measurement, quickly: bool) -> ImagedView:
        layout, frequencies_hz, reflection = view.layout, view.frequencies_hz, view.reflection
        if self._model is None or not np.array_equal(self._model[0], reflection):
            self._model = reflection, EchoModel(view, self._model and self._model[1])
        model = self._model[1]
        (image,) = (own,) = reweight(model, [view.response])
        if not focus.is_wide(layout, frequencies_hz):
            # To a narrow surface the surroundings look like the region, and split its echoes.
            (own,) = reweight(model.region_alone(), [view.response])
        if not quickly and are_few(layout, frequencies_hz, len(reflection)):
            if self._few is None or not np.array_equal(self._few[0], reflection):
                self._few = reflection, SparseBayes(layout, frequencies_hz, reflection)
            sensed = self._few[1].image(view.response)
        else:
            sensed = _surfaces(view, own)
        return ImagedView(angle_deg, image, focus.examine(view, model.mixer, own), sensed)

    def sketch(self, measurement: Measurement) -> Sensed:
        return self(measurement, quickly=True)

    def __call__(self, measurement: Measurement, quickly: bool = False) -> Sensed:
        layout, frequencies_hz = measurement.layout, measurement.frequencies_hz
        limits.check_switching(layout, measurement.at_centre_frequency().reflection)
        views = self.views(measurement, quickly)
        # A smooth object may return next to nothing from some sides.
        sound = [view for view in views if view.sensed.check.trusted]
        verdict = _typical([view.sensed.check for view in sound or views])
        if sound:
            echoes = [view.echoes for view in sound]
            refusal = _too_few(len(sound), len(views)) or focus.misplaced(echoes, frequencies_hz)
            refusal = refusal or _unverified(measurement, echoes)
            if len(views) == 1 and (aliased := limits.aliasing(layout, frequencies_hz)):
                refusal = f"No shape. {aliased}"
            verdict = SelfCheck(False, verdict.explained, refusal) if refusal else verdict
        if not verdict.trusted:
            return Sensed.nothing(layout.region, "wideband", verdict)
        if is_one_aperture(measurement):
            fused = synthesise(measurement)
            fused = replace(fused, image=fused.strength)
        else:
            fused = fuse({view.angle_deg: view.sensed for view in sound})
        return replace(
            fused, check=verdict, views={v.angle_deg: (v.image, v.sensed) for v in sound}
        )


def image_wideband(measurement: Measurement) -> Sensed:
    return Imager()(measurement)


def _surfaces(view: Measurement, image: EchoImage) -> Sensed:
    verdict = judge_image(image.measured, image.predicted)
    if not verdict.trusted:
        return Sensed.nothing(view.layout.region, "wideband", verdict)
    # Dividing by the norms makes up half of the loss with distance, in decibels.
    floor = max(image.noise, LEAST_NOISE) / view.response.size
    power = image.fitted / image.norms
    return find_surfaces(image.lattice, view.layout, power, floor / image.norms, verdict)


def _typical(verdicts: list[SelfCheck]) -> SelfCheck:
    return sorted(verdicts, key=lambda verdict: verdict.explained or 0)[len(verdicts) // 2]


def _too_few(sound: int, views: int) -> str | None:
    if 2 * sound >= views:
        return None
    return (
        f"No shape: only {sound} of the {views} views show an echo that the model explains. Check "
        "that the object stays in the region as it turns, and that nothing else moved."
    )


def _unverified(measurement: Measurement, echoes: list[focus.Echoes]) -> str | None:
    if measurement.delay == "unknown":
        return f"No shape: the empty room does not tell the cables' delay. {GIVE_THE_DELAY}"
    if measurement.delay == "guessed" and not focus.confirms_delay(echoes):
        return (
            "No shape: the cables' delay is a guess, from the leakage between the antennas, and "
            f"the echoes' focus does not confirm it. {GIVE_THE_DELAY}"
        )
    return None
