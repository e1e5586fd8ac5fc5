"""The surface's panel: a pattern, its predicted beam, and patterns that the operator drafts."""

from typing import Any

import msgspec
import numpy as np

from hil.errors import InputError
from hil.files.pattern_codec import Codec
from hil.files.patterns import parse_pattern
from hil.rf.codebooks import steering
from hil.rf.surface import SurfaceModel
from hil.ui.console.beam_map import AZIMUTHS_DEG, ELEVATIONS_DEG, NORMAL_FEED_M, BeamMap
from hil.ui.console.panels import as_text

RANGE_DB = 30.0
BRUSHES = 4  # states that a click steps through, and that the key shows


class Draft(msgspec.Struct, forbid_unknown_fields=True):
    """A pattern in one of three forms."""

    states: bytes | None = None  # base64, a byte for each element, or two above 256 states
    text: str | None = None  # as a row of a pattern file
    towards: tuple[float, float] | None = None  # azimuth and elevation, in degrees
    surface: str | None = None  # the first by default


class SurfaceView:
    def __init__(
        self,
        name: str,
        model: SurfaceModel,
        frequency_hz: float | None,
        feed_m: tuple[float, ...] | None,
    ) -> None:
        self.name, self.model = name, model
        self._measured = frequency_hz is not None
        self._code = model.code_dtype.newbyteorder("<")
        self._frequency_hz = frequency_hz or model.frequency_hz
        self._feed_m = feed_m or NORMAL_FEED_M
        self._codec = Codec(model.pattern_shape, model.state_count)
        try:
            self._map = (
                BeamMap(model, self._frequency_hz, self._feed_m) if self._frequency_hz else None
            )
        except ValueError:
            self._map = None

    def layout(self) -> dict[str, Any]:
        model, frequency_hz = self.model, self._frequency_hz or 0.0
        codes = np.union1d(np.sort(model.states.spread(BRUSHES, frequency_hz))[1:], [0]).astype(int)
        states = model.states.reflect(codes[:, None].repeat(model.element_count, 1), frequency_hz)
        states = states[..., 0].mean(axis=1)
        return {
            "name": self.name,
            "shape": model.shape,
            "layers": model.layers,
            "pitch": model.pitch_m,
            "state_count": model.state_count,
            "codes": codes,
            "phases": np.angle(states * states[0].conj(), deg=True).round(),
            "groups": None if model.groups is None else model.group_of,
            "frequency_hz": self._frequency_hz,
            "frequency_measured": self._measured,
            "feed_known": self._feed_m != NORMAL_FEED_M,
            "map": {"azimuth": AZIMUTHS_DEG[-1], "elevation": ELEVATIONS_DEG[-1], "db": RANGE_DB},
        }

    def panel(self, pattern: np.ndarray, source: str = "held") -> dict[str, Any]:
        (number,) = self._codec.to_hex(pattern)
        states = as_text(pattern, self._code)
        content = {"states": states, "hex": number, "source": source, "beam": None}
        if self._map is None:
            return content
        gain_db = self._map.gain_db(pattern)
        row, column = np.unravel_index(gain_db.argmax(), gain_db.shape)
        shades = 255 * (1 + (gain_db[::-1] - gain_db.max()) / RANGE_DB).clip(0)
        beam = {
            "shades": as_text(shades),
            "size": gain_db.shape,
            "azimuth": AZIMUTHS_DEG[column],
            "elevation": ELEVATIONS_DEG[row],
            "gain_db": round(float(gain_db.max()), 1),
        }
        return content | {"beam": beam}

    def pattern_of(self, draft: Draft) -> np.ndarray:
        model = self.model
        if draft.towards is not None:
            if not self._frequency_hz or max(map(abs, draft.towards)) > 90:
                raise InputError("Steering needs a receiver's frequency, and angles within 90°.")
            azimuth, elevation = draft.towards
            pattern = steering(model, self._frequency_hz, self._feed_m, azimuth, elevation)[0]
        elif draft.text is not None:
            pattern = parse_pattern(draft.text, self._codec)
        elif len(draft.states or b"") == self._codec.elements * self._code.itemsize:
            pattern = np.frombuffer(draft.states or b"", self._code).reshape(model.pattern_shape)
        else:
            raise InputError(f"A pattern for {model.name} has {self._codec.elements} states.")
        if problem := model.first_problem(pattern):
            raise InputError(f"The board cannot take this pattern: {problem[1]}.")
        return pattern
