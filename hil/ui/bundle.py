"""A check-up packed for somebody else to study: its wire log, the versions and the bench file."""

import platform
import re
import tempfile
import zipfile
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import tomli_w

from hil.campaign.doctor import doctor
from hil.drivers.wire_log import logging_wire, read_wire_log, write_wire_log
from hil.errors import HilError
from hil.files.jsontext import from_json, to_json
from hil.files.output import check_new, new_file
from hil.files.secrets import redact
from hil.files.settings import Place, read_toml
from hil.sim.wire_replay import BUNDLED_BENCH, BUNDLED_LOG

HIDDEN = "***"
_SECRET = r"(?:pass(?:word|wd|phrase|code)?|pwd|token|secret|api[-_]?key|auth(?:orization)?)"
_SECRET_NAME = re.compile(rf"(?i)(?:.*[-_]|){_SECRET}|--?key")
# As in `--token=abc`, `SYST:PASS:CEN "abc"` and `Authorization: Bearer abc`.
_SECRET_VALUE = re.compile(rf"""(?i)((?<![a-z]){_SECRET}(?::\w+)*["']?[ =:]+)(\S.*)""")


def doctor_with_bundle(bench: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """The doctor's report, which is packed into the ZIP file `out` however the check-up ends."""
    check_new(out, overwrite)
    with tempfile.TemporaryDirectory() as name:
        packer = _Packer(Path(name))
        packer.add_toml(bench, BUNDLED_BENCH)
        report: dict[str, Any] = {"ok": False}
        try:
            with logging_wire(packer.folder / BUNDLED_LOG):
                report = doctor(bench)
        except BaseException as error:
            report["error"] = str(error) if isinstance(error, HilError) else repr(error)
            raise
        finally:
            packer.finish(report, out, overwrite)
    return report | {"bundle": str(out)}


class _Packer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: dict[Path, str] = {}
        self._hidden: dict[str, str] = {}  # each text that held a secret, and what replaces it

    def add_toml(self, path: Path, name: str) -> None:
        """Written anew, which drops the comments: people note passwords there."""
        tables, place = read_toml(path)
        (self.folder / name).write_text(tomli_w.dumps(self._clean(tables, place)), "utf-8")

    def _clean(self, value: Any, place: Place | None, key: str = "") -> Any:
        if isinstance(value, dict):
            kept = {k: v for k, v in value.items() if not (place and k.lower() == "calibration")}
            return {k: self._clean(v, place, k.lower()) for k, v in kept.items()}
        if isinstance(value, list):
            names = [key, *(v if str(v).startswith("-") else key for v in value)]
            return [self._clean(v, place, str(n)) for v, n in zip(value, names, strict=False)]
        if _SECRET_NAME.fullmatch(key):
            return self._hide(str(value), HIDDEN)
        if not isinstance(value, str):
            return value
        # A profile goes along, with the tables that it names.
        is_profile = key == "profile" or (place and place.path.resolve() in self._names)
        if place and is_profile and value.lower().endswith((".toml", ".csv")):
            return self._add(place.resolve(value).resolve()) or value
        if place is None:
            for secret in sorted(self._hidden, key=len, reverse=True):
                value = value.replace(secret, self._hidden[secret])
            return redact(value).replace(str(Path.home()), "~")
        clean = _SECRET_VALUE.sub(rf"\1{HIDDEN}", redact(value))
        return self._hide(value, clean).replace(str(Path.home()), "~")

    def _hide(self, text: str, clean: str) -> str:
        if clean != text and len(text) > 3:  # a shorter one would match the devices' data
            self._hidden[text] = clean
        return clean

    def _add(self, path: Path) -> str | None:
        if path not in self._names and path.is_file():
            self._names[path] = name = f"{len(self._names)}-{path.name}"
            if path.suffix.lower() == ".toml":
                self.add_toml(path, name)
            else:
                (self.folder / name).write_bytes(path.read_bytes())
        return self._names.get(path)

    def finish(self, report: dict[str, Any], out: Path, overwrite: bool) -> None:
        events = read_wire_log(self.folder / BUNDLED_LOG)
        for event in events:
            event.error = event.error and self._clean(event.error, None)
            for secret, clean in self._hidden.items():
                sent = (text.encode().decode("latin-1") for text in (secret, clean))
                event.data = event.data.replace(next(sent), next(sent))
        write_wire_log(self.folder / BUNDLED_LOG, events)
        versions = {
            "python": platform.python_version(),
            "system": platform.platform(),
            "packages": dict(sorted((str(d.name), d.version) for d in distributions())),
        }
        report = self._clean(from_json(to_json(report)), None)
        with (
            new_file(out, overwrite) as scratch,
            zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as bundle,
        ):
            bundle.writestr("doctor.json", to_json(report))
            bundle.writestr("versions.json", to_json(versions))
            for path in sorted(self.folder.iterdir()):
                bundle.write(path, path.name)
