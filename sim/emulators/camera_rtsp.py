"""Just enough of an IP camera for FFmpeg: RTSP (RFC 2326) carrying JPEG (RFC 2435) on TCP."""

import select
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import parse_headers

import cv2
import numpy as np

from hil.clock import Clock

_JPEG_PAYLOAD, _TICKS_PER_S, _PACKET_BYTES = 26, 90_000, 8000
# Called for each client. It gives the picture at any time, or None to send no frame.
Feed = Callable[[], Callable[[float], np.ndarray | None]]


def rtp_payloads(image: np.ndarray) -> Iterator[tuple[bytes, bool]]:
    """The pieces of one frame, each with whether it is the last. Sides are multiples of 8."""
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    at, marker, tables = 2, 0, b""
    while marker != 0xDA:  # start of scan
        marker, length = struct.unpack_from(">xBH", jpeg, at)
        if marker == 0xDB:
            tables += jpeg[at + 5 : at + 2 + length]
        at += 2 + length
    scan, (height, width) = jpeg[at:], image.shape[:2]
    for offset in range(0, len(scan), _PACKET_BYTES):
        # Type 1 is 4:2:0; quality 255 says that the first piece carries the tables.
        header = struct.pack(">I4B", offset, 1, 255, width // 8, height // 8)
        if offset == 0:
            header += struct.pack(">xxH", len(tables)) + tables
        end = offset + _PACKET_BYTES
        yield header + scan[offset:end], end >= len(scan)


class RtspServer(socketserver.ThreadingTCPServer):
    def __init__(
        self, connect: Feed, rate_hz: float, clock: Clock, drops: Callable[[], bool]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Client)
        self.connect, self.rate_hz, self.clock, self.drops = connect, rate_hz, clock, drops
        self.address = f"rtsp://127.0.0.1:{self.server_address[1]}/stream"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Client(socketserver.StreamRequestHandler):
    server: RtspServer
    timeout = 5
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            while (method := self._answer()) not in ("PLAY", "TEARDOWN"):
                pass
            if method == "PLAY":
                self._stream()

    def _answer(self) -> str:
        if self.rfile.peek(1)[:1] == b"$":  # type: ignore[attr-defined]
            self.rfile.read(struct.unpack(">xxH", self.rfile.read(4))[0])
            return "RTCP"
        words = self.rfile.readline(4096).decode("latin-1").split()
        if not words:
            return "TEARDOWN"
        request, status, body = parse_headers(self.rfile), "200 OK", ""
        lines = [f"CSeq: {request['CSeq']}", "Session: 1"]
        if words[0] == "DESCRIBE":
            body = (
                "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 0.0.0.0\r\nt=0 0\r\n"
                f"m=video 0 RTP/AVP {_JPEG_PAYLOAD}\r\na=framerate:{self.server.rate_hz:g}\r\n"
            )
            lines += ["Content-Type: application/sdp", f"Content-Length: {len(body)}"]
        elif words[0] == "SETUP" and "TCP" not in request.get("Transport", ""):
            status = "461 Unsupported Transport"
        elif words[0] == "SETUP":
            lines.append("Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        self.wfile.write("\r\n".join([f"RTSP/1.0 {status}", *lines, "", body]).encode())
        return words[0]

    def _stream(self) -> None:
        server, picture, count = self.server, self.server.connect(), 0
        while not server.closing.is_set() and not server.drops():
            due_s = (int(server.clock.now() * server.rate_hz) + 1) / server.rate_hz
            # Made ahead, so that it arrives at the moment that it shows.
            ticks, packets = round(due_s * _TICKS_PER_S) % 2**32, []
            image = picture(due_s)
            for payload, last in () if image is None else rtp_payloads(image):
                kind, count = last << 7 | _JPEG_PAYLOAD, (count + 1) % 2**16
                packet = struct.pack(">BBHII", 0x80, kind, count, ticks, 1) + payload
                packets.append(struct.pack(">cxH", b"$", len(packet)) + packet)
            server.closing.wait(due_s - server.clock.now())
            self.wfile.write(b"".join(packets))
            if select.select([self.connection], [], [], 0)[0] and self._answer() == "TEARDOWN":
                return
