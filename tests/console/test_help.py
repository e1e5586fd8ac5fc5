from typer.testing import CliRunner

from hil.ui.cli import build
from hil.ui.help_page import STUDIES, STUDY_HEADING


def test_studies_stand_under_their_own_heading():
    app = build()
    for *group, name in map(str.split, STUDIES):
        everyday, studies = CliRunner().invoke(app, [*group, "--help"]).output.split(STUDY_HEADING)
        assert f"\n  {name} " in studies and f"\n  {name} " not in everyday
        assert "..." not in everyday.partition("Commands:")[2]
