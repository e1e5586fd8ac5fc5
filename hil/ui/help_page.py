"""The list of commands in `--help`, with the studies under a heading of their own."""

from typing import Any

from typer.core import TyperGroup

STUDY_HEADING = "Commands that reproduce papers or score ris-hil's own methods"
# As typed after `hil`.
STUDIES = frozenset(
    {
        "study",
        "beam deepsense",
        "beam street",
        "beam walkers",
        "beam paper",
        "sense score",
        "sense paper",
    }
)
_WHOLE_SENTENCE = 400  # characters


class HeadedGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows: dict[str, list[tuple[str, str]]] = {"Commands": [], STUDY_HEADING: []}
        for name, command in self.commands.items():
            typed = f"{self.name} {name}" if ctx.parent else name
            heading = STUDY_HEADING if typed in STUDIES else "Commands"
            rows[heading].append((name, command.get_short_help_str(_WHOLE_SENTENCE)))
        for heading in filter(rows.get, rows):
            with formatter.section(heading):
                formatter.write_dl(rows[heading])
