"""A track file: where each person stands in each frame, and who carries each radio."""

import re
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.tables import read_table

MAX_CELLS = 5_000_000  # frames times people
_REACH_M = 10_000
_HANDOVER_S = 1.0  # for which a radio is silent once its carrier has left


def person_name(text: object) -> str:
    """A spreadsheet may have saved 9 as 9.0."""
    return re.sub(r"[.,]0+$", "", str(text).strip().lower())


class Walkers:
    """Each is there from their first row to their last, and walks straight between rows."""

    def __init__(self, path: Path, frames: int) -> None:
        table = read_table(path, ("frame", "person", "x_m", "y_m"))
        if not table.rows:
            raise InputError(f"{path}: there are no rows under the header.")
        numbers, x_m, y_m = (table.numbers(name) for name in ("frame", "x_m", "y_m"))
        names = np.array([person_name(text) for text in table.texts("person")])
        self.names, people = np.unique(names, return_inverse=True)
        again = np.ones(len(names), bool)
        again[np.unique(np.column_stack([people, numbers]), axis=0, return_index=True)[1]] = False
        outside = (numbers < 0) | (numbers >= frames) | (numbers % 1 > 0)
        for column, wrong, cause in (
            ("frame", outside, f"the clip's frames are the whole numbers from 0 to {frames - 1}."),
            ("person", names == "", "the value is missing."),
            ("person", again, "this person already has a row for this frame."),
            ("x_m", abs(x_m) > _REACH_M, f"it is past the limit of {_REACH_M} m."),
            ("y_m", abs(y_m) > _REACH_M, f"it is past the limit of {_REACH_M} m."),
        ):
            if wrong.any():
                raise table.error(int(wrong.argmax()), column, cause)
        if frames * len(self.names) > MAX_CELLS:
            raise InputError(f"{path}: frames times people is past the limit of {MAX_CELLS:,}.")
        # The file's ground has z up, and the room has y up.
        self.feet_m = np.zeros((frames, len(self.names), 3))
        for person in range(len(self.names)):
            rows = np.flatnonzero(people == person)
            rows = rows[numbers[rows].argsort()]
            for axis, values in ((0, x_m), (2, -y_m)):
                self.feet_m[:, person, axis] = np.interp(
                    np.arange(frames), numbers[rows], values[rows], np.nan, np.nan
                )
        self.present = np.isfinite(self.feet_m[..., 0])

    def at(self, frame: float) -> np.ndarray:
        """(people, 3) feet in the room, between two frames; NaN for those who are away."""
        this = int(frame)
        step_m = self.feet_m[min(this + 1, len(self.feet_m) - 1)] - self.feet_m[this]
        return self.feet_m[this] + (frame - this) * np.nan_to_num(step_m)

    def carried_by(self, people: list[int]) -> np.ndarray:
        """(frames, users) who has each radio, or -1, when each stays with one person."""
        return np.where(self.present[:, people], people, -1)

    def handed_on(self, users: int, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
        """Likewise, when an idle radio goes to anyone who has none, and stays until they leave."""
        carriers, idle_until = np.full((len(self.present), users), -1), np.zeros(users, int)
        for frame, present in enumerate(self.present):
            for user in np.flatnonzero(idle_until <= frame):
                if len(free := np.setdiff1d(np.flatnonzero(present), carriers[frame])):
                    person = rng.choice(free)
                    end = frame + self.present[frame:, person].sum()
                    carriers[frame:end, user] = person
                    idle_until[user] = end + round(_HANDOVER_S * rate_hz)
        return carriers
