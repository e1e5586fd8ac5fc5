"""The surfaces between runs, and the patterns that the operator drafts for them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from hil.errors import HilError, InputError
from hil.ui.console.idle_bench import IdleBench
from hil.ui.console.panels import Display, panel_name, show_layouts
from hil.ui.console.surface_view import Draft, SurfaceView


class ByHand:
    def __init__(self, bench: IdleBench, display: Display) -> None:
        self._bench, self._display = bench, display
        self._views: dict[str, SurfaceView] = {}

    def forget(self) -> None:
        self._views = {}

    def show(self) -> dict[str, SurfaceView]:
        """From the files as they are now: a profile or calibration may have changed too."""
        self._views = views = self._bench.views()
        show_layouts(self._display, views)
        return views

    def show_if_possible(self) -> None:
        with suppress(HilError):  # the file has a mistake, or a node is not up yet
            self.show()

    def preview(self, draft: Draft) -> dict[str, Any]:
        view = _chosen(self._views or self.show(), draft)
        return view.panel(view.pattern_of(draft))

    def hold(self, draft: Draft) -> dict[str, Any]:
        """Returns the pattern's panel."""
        view = _chosen(views := self.show(), draft)
        name = panel_name("pattern", view.name, list(views).index(view.name))
        pattern = view.pattern_of(draft)
        self._display.put(name, None)  # unknown, should this fail
        self._display.clear("trace", "readings")  # they belong to another pattern
        self._bench.hold(view.name, pattern)
        self._display.put(name, panel := view.panel(pattern))
        return panel

    def write_campaign(self, draft: Draft, folder: Path) -> Path:
        """Of one point."""
        view = _chosen(views := self.show(), draft)
        (folder / "pattern.csv").write_text(view.panel(view.pattern_of(draft))["hex"])
        keys = {"patterns": "pattern.csv"} | ({"surface": view.name} if len(views) > 1 else {})
        (campaign := folder / "by-hand.toml").write_text(tomli_w.dumps({"sweep": keys}))
        return campaign


def _chosen(views: dict[str, SurfaceView], draft: Draft) -> SurfaceView:
    if (view := views.get(draft.surface or next(iter(views)))) is None:
        raise InputError(f"The bench's surfaces are: {', '.join(views)}.")
    return view
