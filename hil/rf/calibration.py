"""What a calibrate campaign stores: the surface's own behaviour, and the link that showed it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from hil.errors import InputError
from hil.files.jsontext import to_json
from hil.files.sealed import HDF5_ERRORS, check_seal
from hil.files.versions import check_version
from hil.rf.elements import StateTable
from hil.rf.surface import SurfaceModel

VERSION = 2
_FADE = 0.05  # share of the frequency over which corrections give way to the drawing, out of band
_DRAWN_POINTS = 41
_DRAWN_CODES = 32  # of a curve, beside the measured ones, that a corrected element keeps

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Calibration:
    """The link's propagation is divided out, so this holds wherever the antennas stand."""

    surface: str
    layout: str  # see `layout_of`
    drawn_m: np.ndarray  # (elements, 3) where the profile puts each element
    positions_m: np.ndarray  # (elements, 3) where each was found
    frequencies_hz: np.ndarray  # (N,) rising, from one end of the calibrated band to the other
    deviation: np.ndarray  # (elements, states, N) from the drawn reflection, in `state_step`s
    acts_as: np.ndarray  # (elements, states) the state that an element takes when told each
    cable_delay_s: float  # 0 where it could not be measured
    order_is_open: bool  # `positions_m` is only one of several orders that fitted
    codes: np.ndarray | None = None  # (states,) where those are a few out of many
    neighbour_terms: np.ndarray | None = None  # (2,) where they are not the profile's
    path: Path = Path("calibration")

    def check_layout(self, description: Mapping[str, Any]) -> None:
        """A profile that has since been put right must not be corrected a second time."""
        if layout_of(description) != self.layout:
            raise InputError(
                f"{self.path} is a calibration of {self.surface}, with another profile or mounting "
                "than this bench has. Remove `calibration` from the bench file and calibrate again."
            )

    def apply(self, model: SurfaceModel) -> SurfaceModel:
        """The drawn `model`, corrected. Out of band, only order and broken elements remain."""
        fits = self.codes is not None and self.codes[-1] < model.state_count
        count = model.state_count if fits else self.acts_as.shape[1]
        _check_surface(self.path, self.surface, self.drawn_m, count, model)
        if self.order_is_open:
            raise InputError(
                f"{self.path} found the elements in a wrong order, but could not tell which. "
                "Remove `calibration` from the bench file, and calibrate again as its report says."
            )
        low_hz, high_hz = self.frequencies_hz[[0, -1]]
        knots_hz = np.r_[low_hz * (1 - _FADE), self.frequencies_hz, high_hz * (1 + _FADE)]
        drawn_hz = model.states.frequencies_hz
        drawn_hz = drawn_hz[np.linspace(0, len(drawn_hz) - 1, _DRAWN_POINTS).round().astype(int)]
        table_hz = np.union1d(drawn_hz, knots_hz)
        shares = [np.interp(table_hz, knots_hz, knot) for knot in np.eye(len(knots_hz))[1:-1]]
        drawn = model.states
        measured = np.arange(model.state_count) if self.codes is None else self.codes.astype(int)
        listed = StateTable(drawn.frequencies_hz, drawn.at(drawn.frequencies_hz, measured))
        deviation = self.deviation @ np.array(shares) * state_step(listed, table_hz)
        if self.codes is None:
            codes, taken = None, self.acts_as.astype(int)
            values = drawn.at(table_hz, measured) + deviation
        else:
            some = drawn.spread(_DRAWN_CODES, high_hz)
            codes = np.unique(np.r_[measured, some, drawn.count - 1])
            between = np.transpose([np.interp(codes, measured, k) for k in np.eye(len(measured))])
            values = drawn.at(table_hz, codes) + between @ deviation
            taken = np.outer(self.acts_as.any(axis=1), np.arange(len(codes)))
        values = np.take_along_axis(values, taken[..., None], axis=1).astype(np.complex64)
        terms = model.neighbour_terms
        if self.neighbour_terms is not None:
            terms = complex(self.neighbour_terms[0]), complex(self.neighbour_terms[1])
        states = StateTable(table_hz, values, codes)
        return replace(model, positions_m=self.positions_m, states=states, neighbour_terms=terms)


@dataclass(frozen=True, eq=False)
class MeasuredLink:
    """A trace is `static` plus each element's contribution in its state, delayed by `delay_s`.

    Where `neighbour_terms` are given, that term is added too, on the `field` at each element.
    """

    surface: str
    drawn_m: np.ndarray
    frequencies_hz: np.ndarray  # (F,) rising
    static: np.ndarray  # (F,)
    contributions: np.ndarray  # (elements, states, F), which sum to 0 over the states
    delay_s: float  # taken out of both, so that they change slowly with frequency
    neighbour_terms: np.ndarray | None = None  # (2,)
    positions_m: np.ndarray | None = None  # (elements, 3) where each was found
    field: np.ndarray | None = None  # (elements, F)
    mean_reflections: np.ndarray | None = None  # (elements, F), which contributions / field lacks
    path: Path = Path("calibration")

    def neighbourhood(self) -> tuple[Any, ...]:
        return self.field, self.mean_reflections, self.positions_m, self.neighbour_terms

    def check(self, model: SurfaceModel) -> None:
        if self.surface == model.name and self.contributions.shape[1] < model.state_count:
            raise InputError(
                f"{self.path} holds only some of this surface's states. A twin needs all."
            )
        _check_surface(self.path, self.surface, self.drawn_m, self.contributions.shape[1], model)


def layout_of(description: Mapping[str, Any]) -> str:
    """From a surface's `describe()`: whatever decides which element a pattern's entry reaches."""

    def kept(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: kept(value) if isinstance(value, Mapping) else value
            for key, value in sorted(settings.items())
            if key != "settling_s"
        }

    return to_json(kept(description["settings"])).decode()


def state_step(drawn: StateTable, frequencies_hz: np.ndarray) -> np.ndarray:
    """(F,) change in the drawn reflection from state 0 to the state that differs most from it."""
    table = drawn.values.reshape(-1, *drawn.values.shape[-2:]).mean(axis=0)
    opposite = abs(table - table[0]).mean(axis=1).argmax()
    states = StateTable(drawn.frequencies_hz, table).at(frequencies_hz)
    return states[opposite] - states[0]


def stored(result: Calibration | MeasuredLink) -> dict[str, Any]:
    """The arrays to save in the run, as the result "calibration" or "link"."""
    arrays = {f.name: getattr(result, f.name) for f in fields(result) if f.name != "path"}
    return {name: array for name, array in arrays.items() if array is not None} | {
        "version": VERSION
    }


def load_calibration(path: Path) -> Calibration:
    """From the run file of a finished calibrate campaign."""
    return _load(Calibration, Path(path), "calibration")


def load_link(path: Path) -> MeasuredLink:
    return _load(MeasuredLink, Path(path), "link")


def _load(kind: type[T], path: Path, name: str) -> T:
    try:
        check_seal(path)
        with h5py.File(path, "r") as file:
            if (group := file.get(f"results/{name}")) is None:
                raise InputError(
                    f"{path} holds no calibration. Name the run file of a finished "
                    "[calibrate] campaign."
                )
            arrays = {key: dataset[()] for key, dataset in group.items()}
        check_version(path, arrays.pop("version"), VERSION)
        texts = {key: value.decode() for key, value in arrays.items() if isinstance(value, bytes)}
        return kind(**arrays | texts | {"path": path})
    except HDF5_ERRORS as error:
        raise InputError(f"{path}: this is not a calibration, or it is damaged: {error}") from None


def _check_surface(
    path: Path, name: str, drawn_m: np.ndarray, state_count: int, model: SurfaceModel
) -> None:
    same = (name, len(drawn_m), state_count) == (model.name, model.element_count, model.state_count)
    if not same or not np.allclose(drawn_m, model.positions_m, atol=1e-6):
        raise InputError(
            f"{path} is a calibration of {name} ({len(drawn_m)} elements, {state_count} states), "
            f"and this bench has {model.name} ({model.element_count} elements, "
            f"{model.state_count} states){', laid out differently' if same else ''}. "
            "Calibrate this surface."
        )
