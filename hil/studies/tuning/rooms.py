"""Score [optimise] in seeded rooms, through the drivers, against each room's true optimum."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.bench.bench import Bench
from hil.bench.file import BenchFile
from hil.campaign.runner import run_campaign
from hil.sim.simulation import Simulation
from hil.sim.world import THERMAL_DBM_HZ

Table = dict[str, Any]
FREQUENCY_HZ = 5.53e9
CABLE_DELAY_S = 20e-9
SWEEP = {"start": "5.5 GHz", "stop": "5.6 GHz", "points": 11}
ONE_POINT = {"frequency": FREQUENCY_HZ}
RICH = {"echoes": 60, "echo_level": 0.0}
_POWER_DBM, _IF_BANDWIDTH_HZ = -10.0, 1e5


@dataclass(frozen=True)
class Rooms:
    """Antennas 1 to 5 m away, three echoes at -16 dB, and a static path as strong as the rest."""

    profile: Table | None = None  # a surface other than the Open Source RIS
    sweep: Table = field(default_factory=lambda: SWEEP)
    scene: Table = field(default_factory=dict)
    flaws: Table = field(default_factory=dict)
    snr_db: float = 30.0  # of a random pattern's signal by way of the surface, at one frequency
    phase: bool = True

    def bench(self, seed: int, folder: Path) -> Bench:
        receiver = {"profile": "keysight-pna", "power": _POWER_DBM} | self.sweep
        scene = {"distance": [1, 5], "static": 0.0} | self.scene
        if self.profile:
            (folder / "surface.toml").write_text(tomli_w.dumps(self.profile))
        tables = {
            "surface": {"profile": "surface.toml" if self.profile else "open-source-ris"},
            "receiver": receiver | {"if_bandwidth": _IF_BANDWIDTH_HZ},
            "simulation": {"seed": seed, "cable_delay": CABLE_DELAY_S, "scene": scene} | self.flaws,
        }
        return Bench(BenchFile.parse(tomli_w.dumps(tables), folder / "bench.toml"))

    def score(self, seed: int, campaign: Table) -> Table:
        """The job's summary, with true levels of the pattern that it left on the board."""
        with tempfile.TemporaryDirectory() as name, self.bench(seed, Path(name)) as bench:
            assert isinstance(bench.stand_in, Simulation)
            world = bench.stand_in.world
            static, terms = true_terms(bench.stand_in, FREQUENCY_HZ)
            random_db = 10 * np.log10(terms.var(axis=1).sum())
            floor_db = THERMAL_DBM_HZ + 10 * np.log10(_IF_BANDWIDTH_HZ) - _POWER_DBM
            world.noise_figure_db = random_db - self.snr_db - floor_db
            if not self.phase:
                bench.receiver.phase = "none"
            path = Path(name) / "campaign.toml"
            path.write_text(tomli_w.dumps({"optimise": {"frequency": FREQUENCY_HZ} | campaign}))
            summary = run_campaign(path, bench, Path(name) / "run.h5")["results"]["optimise"]
            now_s = bench.clock.now()
            (left,) = world.s21_of(world.pattern(now_s), np.array([FREQUENCY_HZ]), now_s)
        level_db = 20 * np.log10(abs(left))
        return summary | {
            "loss_db": 20 * np.log10(true_optimum(static, terms)) - level_db,
            "against_random_db": level_db - random_db,
        }


def true_terms(simulation: Simulation, frequency_hz: float) -> tuple[complex, np.ndarray]:
    """The static path, and (lines, states) contributions. Exact where elements are not coupled."""
    world, at_hz = simulation.world, np.array([frequency_hz])
    model, cables = world.model, world.flaws.cables(at_hz, 0.0)
    static, elements = world.scene.channel(at_hz, 0.0, 0.0)
    terms = np.zeros((model.group_of.max() + 1, model.state_count), complex)
    for state in range(model.state_count):
        reflection = world.flaws.reflection(np.full(model.element_count, state), at_hz)
        np.add.at(terms[:, state], model.group_of, (elements * reflection * cables)[:, 0])
    return complex(static[0] * cables[0]), terms


def true_optimum(static: complex, terms: np.ndarray) -> float:
    """The largest amplitude of any pattern, exactly.

    In the best pattern each line takes the state that reaches furthest along the sum. As that
    direction turns, a line changes state only where two of its states tie, so one direction
    between each two ties covers every pattern that could be the best.
    """
    first, second = np.triu_indices(terms.shape[1], 1)
    sides = np.angle(terms[:, first] - terms[:, second]).ravel()
    ties = np.sort(np.r_[sides + np.pi / 2, sides - np.pi / 2] % (2 * np.pi))
    aims = np.exp(-0.5j * (ties + np.r_[ties[1:], ties[0] + 2 * np.pi]))
    lines, best = np.arange(len(terms)), 0.0
    for block in np.array_split(aims, 1 + aims.size * terms.size // 1_000_000):
        chosen = (block[:, None, None] * terms).real.argmax(axis=2)
        best = max(best, abs(static + terms[lines, chosen].sum(axis=1)).max())
    return best
