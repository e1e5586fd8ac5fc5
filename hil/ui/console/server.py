"""The console's web server: one page, a socket of panels, and the operator's requests."""

import asyncio
import re
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket, WebSocketDisconnect

from hil.errors import HilError, InputError
from hil.files.jsontext import to_json
from hil.files.secrets import redact
from hil.net.live import Click
from hil.ui.console.child import Child
from hil.ui.console.guard import Guard
from hil.ui.console.station import Station
from hil.ui.console.surface_view import Draft

STATIC = Path(__file__).with_name("static")
# Drawing is nearly all that a console costs the machine, so only video is drawn often.
REFRESH_S, VIDEO_REFRESH_S = 0.25, 0.1
MAX_REQUEST_BYTES = 1_000_000
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self' 'nonce-{}'; style-src 'self'; img-src data: blob:; "
    "connect-src 'self' ws://{}; base-uri 'none'; form-action 'none'"
)
# A report holds text from a run file, so it gets an origin of its own and no network.
_REPORT_POLICY = (
    "sandbox allow-scripts allow-downloads; default-src 'none'; img-src data: blob:; "
    "script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'"
)


class _Named(msgspec.Struct):
    name: str


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


class Console:
    """Listens from the moment it is made, so `url` can be opened at once. `run` serves it."""

    def __init__(
        self,
        bench: Path,
        runs: Path | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
    ) -> None:
        self._token = token or secrets.token_urlsafe(24)
        if not re.fullmatch(r"[\w-]{12,200}", self._token, re.ASCII):
            raise InputError("A token is 12 to 200 letters, digits, - or _.")
        if not host.strip("0.:"):
            raise InputError("Give --host one of this machine's own addresses, not all of them.")
        self.station = station = Station(Path(bench), runs)
        try:
            self._socket = socket.create_server((host, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None
        self.url = f"http://{host}:{self._socket.getsockname()[1]}/?token={self._token}"
        self._reporting = threading.Lock()
        # What each request's JSON holds, and what to do with it.
        self._actions: dict[str, tuple[Any, Callable[[Any], Any]]] = {
            "start": (_Named, lambda body: station.start(body.name)),
            "resume": (_Named, lambda body: station.resume(body.name)),
            "pause": (Any, lambda _: station.ask_run("pause")),
            "continue": (Any, lambda _: station.ask_run("continue")),
            "stop": (Any, lambda _: station.ask_run("stop")),
            "steer": (Click, lambda c: station.ask_run("steer", **msgspec.to_builtins(c))),
            "release": (Any, lambda _: station.ask_run("release")),
            "check": (Any, lambda _: station.check()),
            "preview": (Draft, station.preview),
            "hold": (Draft, station.hold),
            "measure": (Draft, station.measure),
        }
        routes = [
            Route("/", self._page),
            Route("/api/state", self._state),
            Route("/api/rf-off", self._rf_off, methods=["POST"]),
            Route("/api/{action}", self._act, methods=["POST"]),
            Route("/report/{name:path}", self._report),
            WebSocketRoute("/live", self._live),
            Mount("/static", StaticFiles(directory=STATIC)),
        ]
        config = uvicorn.Config(
            Guard(Starlette(routes=routes), self._token, host),
            lifespan="off",
            log_level="error",  # an access log would hold the token
            proxy_headers=False,
            server_header=False,
            ws_max_size=1024,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until Ctrl-C or `stop`. Runs carry on without it."""
        with self._socket, self.station.running():
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def _page(self, request: Request) -> Response:
        nonce = secrets.token_urlsafe(12)
        modules = {
            path.stem: f"/static/{path.name}?token={self._token}" for path in STATIC.glob("*.js")
        }
        template = jinja2.Template(
            STATIC.with_name("page.html").read_text("utf-8"), autoescape=True
        )
        policy = _PAGE_POLICY.format(nonce, request.headers["host"])
        return HTMLResponse(
            template.render(token=self._token, nonce=nonce, modules=modules),
            headers={"Content-Security-Policy": policy},
        )

    def _state(self, request: Request) -> Response:
        return Response(self.station.display.changes({}), media_type="application/json")

    async def _live(self, websocket: WebSocket) -> None:
        """The browser asks for each update, so a slow one gets fewer and nothing piles up."""
        await websocket.accept()
        seen: dict[str, bytes] = {}
        with suppress(WebSocketDisconnect, RuntimeError):
            while (await websocket.receive())["type"] == "websocket.receive":
                news = await run_in_threadpool(self.station.display.changes, seen)
                await websocket.send_text(news)
                video = seen.get("camera0", b"null") != b"null"
                await asyncio.sleep(VIDEO_REFRESH_S if video else REFRESH_S)

    async def _rf_off(self, request: Request) -> Response:
        # On asyncio's own threads, where no queue of other requests can be ahead of it.
        return await _outcome(asyncio.to_thread(self.station.rf_off))

    async def _act(self, request: Request) -> Response:
        if (action := self._actions.get(request.path_params["action"])) is None:
            return _json({"error": "There is no such request."}, 404)
        data = bytearray()
        async for chunk in request.stream():
            data += chunk
            if len(data) > MAX_REQUEST_BYTES:
                return _json({"error": "The request is too large."}, 413)
        try:
            body = msgspec.json.decode(data or b"{}", type=action[0])
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            return _json({"error": f"Malformed request: {error}."}, 400)
        return await _outcome(run_in_threadpool(action[1], body))

    def _report(self, request: Request) -> Response:
        try:
            run = self.station.folder.find(request.path_params["name"], ".h5")
        except InputError as error:
            return PlainTextResponse(str(error), 404)
        out = self.station.scratch / "report.html"
        with self._reporting:
            out.unlink(missing_ok=True)
            problem = Child("report", run, "--out", out).finish()
            if not out.exists():
                return PlainTextResponse(problem or "The report could not be made.", 409)
            return HTMLResponse(
                out.read_bytes(), headers={"Content-Security-Policy": _REPORT_POLICY}
            )


async def _outcome(work: Awaitable[Any]) -> Response:
    try:
        return _json({"result": await work})
    except (HilError, OSError) as error:
        return _json({"error": redact(str(error))}, 409)
