"""One request from the shell, carried out through the engine like any other.

Opening a board may restart it, and few can say what they hold. So the patterns that were set are
remembered for each bench file, and every command sends them again.
"""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

from hil.bench.bench import load_bench
from hil.campaign.outside.job import ControlJob
from hil.campaign.outside.responder import Reply
from hil.campaign.recording import record
from hil.files.jsontext import from_json, to_json
from hil.files.output import new_file
from hil.files.settings import Place, validate


def carry_out(bench_file: Path, requests: list[dict[str, Any]], keys: dict[str, Any]) -> Reply:
    """The reply to the last request. `keys` are those of [control]."""
    place = Place(Path.cwd() / "options", typed=False)
    job, memory = validate(ControlJob, keys, place), _memory(bench_file)
    with (
        load_bench(bench_file) as bench,
        tempfile.TemporaryDirectory() as folder,
        record(bench, Path(folder, "by-hand.h5")) as session,
    ):
        responder = job.responder(session, place, job.chosen_codebook(bench, place))
        remembered = from_json(memory.read_bytes()) if memory.exists() else {}
        responder.assume(remembered)
        *_, reply = map(responder.carry_out, requests)
        state = responder.carry_out({"do": "read"})
    with new_file(memory, overwrite=True) as scratch:
        scratch.write_bytes(to_json(state["patterns"]))
    return reply | ({"frequencies": state["frequencies"]} if "re" in reply else {})


def _memory(bench_file: Path) -> Path:
    name = hashlib.sha256(bytes(bench_file.resolve())).hexdigest()[:16]
    return platformdirs.user_state_path("ris-hil") / "patterns" / f"{name}.json"
