"""The console's door: every request needs the token, and must come from the console's own page."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # the token is in the address
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """There are no cookies, which a browser would also hand to every other port of this host."""

    def __init__(self, app: ASGIApp, token: str, host: str) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {*_LOOPBACK_NAMES, host.lower()}

    def _refusal(self, request: HTTPConnection) -> tuple[str, int] | None:
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        # Any port will do, since an SSH tunnel may change it. Another name is DNS rebinding.
        if host not in self._hosts and not (name in self._hosts and port.isdecimal()):
            return "This is not the console's host name.", 403
        if request.headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return "The console takes no requests from other pages.", 403
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token", bearer)
        if not secrets.compare_digest(given.encode(), self._token):
            return "Open the address that `hil console` printed, with its token.", 401
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(HTTPConnection(scope))
        if refusal is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before the handshake, this is a 403
        else:
            await PlainTextResponse(*refusal)(scope, receive, send_with_headers)
