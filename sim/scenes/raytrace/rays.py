"""Rays from one point to many, from the cache or else from Sionna. In the scene's coordinates."""

import hashlib
import re
import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hil.files.jsontext import to_json
from hil.files.output import new_file
from hil.files.settings import Place
from hil.rf.propagation import LIGHT_M_S

_FORMAT = 1  # part of each cached file's name, so another format is traced anew
_TARGETS_AT_ONCE = 256
# Also the size of Sionna's hash table, whose collisions lose rays. At its default, a tenth of this,
# a batch of targets in a box-shaped room lost 1% of its rays in that way.
_MOST_PATHS = 10_000_000


class TracedRays(NamedTuple):
    """One entry for each ray, between isotropic antennas with vertical polarisation."""

    target: np.ndarray  # the number of the point that it reaches
    gain: np.ndarray  # complex, without the phase of its length
    length_m: np.ndarray
    leaving: np.ndarray  # (rays, 3) unit vectors, away from the source
    arriving: np.ndarray  # away from the target, back along the ray


class Tracer:
    def __init__(
        self, scene: str, frequency_hz: float, options: dict[str, Any], cache: Path, place: Place
    ) -> None:
        """`scene` is a file, or the name of one that Sionna ships. `options` go to its solver."""
        self._name, self._frequency_hz, self._options = scene, frequency_hz, options
        self._cache, self._place = cache, place
        self._file = place.resolve(scene) if scene.lower().endswith(".xml") else None
        contents = self._contents(self._file) if self._file else scene.encode()
        self._identity = hashlib.sha256(contents + to_json([_FORMAT, frequency_hz, options]))

    def _contents(self, file: Path) -> bytes:
        """Of a scene and its meshes, so that the cache never answers for an edited room."""
        try:
            text = file.read_bytes()
            meshes = re.findall(rb"""name=["']filename["']\s+value=["']([^"']+)""", text)
            parts = [(file.parent / name.decode()).read_bytes() for name in meshes]
        except OSError as error:
            raise self._place.error(f"{error.filename} cannot be read: {error.strerror}.") from None
        return b"".join([text, *parts]).replace(b"\r\n", b"\n")

    def rays(self, source_m: np.ndarray, targets_m: np.ndarray) -> TracedRays:
        digest = self._identity.copy()
        digest.update(np.rint(1e6 * np.vstack([source_m, targets_m])).astype("<i8").tobytes())
        path = self._cache / f"{digest.hexdigest()[:20]}.npz"
        if not path.exists():
            starts = range(0, len(targets_m), _TARGETS_AT_ONCE)
            parts = [self._trace(source_m, targets_m, start) for start in starts]
            arrays = TracedRays(*map(np.concatenate, zip(*parts, strict=True)))._asdict()
            with new_file(path, overwrite=True) as scratch:  # another process traced the same
                np.savez_compressed(scratch, **arrays)
        try:
            with path.open("rb") as file, np.load(file) as saved:
                return TracedRays(**saved)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
            raise self._place.error(f"{path} is damaged. Delete it, to trace it again.") from None

    @cached_property
    def _sionna(self) -> tuple[Any, Any]:
        try:
            from sionna import rt
        except ImportError as error:
            raise self._place.error(
                f"these antennas and surfaces are not in the cache {self._cache}, and Sionna RT "
                f"cannot be imported to trace them: {error}. Install ris-hil[raytrace]."
            ) from None
        file = self._file or getattr(rt.scene, self._name, None)
        if not str(file).lower().endswith(".xml"):
            raise self._place.error(f'"{self._name}" is no .xml file, and no scene of Sionna\'s.')
        try:
            scene = rt.load_scene(str(file))
            scene.frequency = self._frequency_hz
        except (RuntimeError, ValueError, SyntaxError) as error:
            raise self._place.error(f"Sionna cannot use {self._name}: {error}") from None
        scene.tx_array = scene.rx_array = rt.PlanarArray(
            num_rows=1, num_cols=1, pattern="iso", polarization="V"
        )
        return rt, scene

    def _trace(self, source_m: np.ndarray, targets_m: np.ndarray, start: int) -> TracedRays:
        rt, scene = self._sionna
        for name in [*scene.transmitters, *scene.receivers]:
            scene.remove(name)
        scene.add(rt.Transmitter("source", position=source_m.tolist()))
        for number, target_m in enumerate(targets_m[start : start + _TARGETS_AT_ONCE]):
            scene.add(rt.Receiver(f"target{number}", position=target_m.tolist()))
        paths = rt.PathSolver()(scene, max_num_paths_per_src=_MOST_PATHS, **self._options)
        delays_s = paths.tau.numpy()[:, 0].astype(float)
        found = np.nonzero(delays_s > 0)
        real, imaginary = (part.numpy()[:, 0, 0, 0][found] for part in paths.a)

        def unit(zenith: Any, azimuth: Any) -> np.ndarray:
            down, around = zenith.numpy()[:, 0][found], azimuth.numpy()[:, 0][found]
            level = np.sin(down)
            return np.stack([level * np.cos(around), level * np.sin(around), np.cos(down)], axis=1)

        return TracedRays(
            start + found[0],
            (real + 1j * imaginary) * (4 * np.pi * self._frequency_hz / LIGHT_M_S),
            delays_s[found] * LIGHT_M_S,
            unit(paths.theta_t, paths.phi_t),
            unit(paths.theta_r, paths.phi_r),
        )
