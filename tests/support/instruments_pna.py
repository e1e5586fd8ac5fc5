"""A second PNA, which shares no code with the simulator and knows only the commands below."""

import socket
import struct
import threading
import time
from contextlib import suppress

import numpy as np

NUMBERS = {
    "SENS1:FREQ:STAR": 1e7,
    "SENS1:FREQ:STOP": 2e9,
    "SENS1:FREQ:CW": 1e9,
    "SENS1:SWE:POIN": 201,
    "SENS1:BWID": 1e5,
    "SOUR1:POW": 0.0,
}
ACCEPTED = ["SENS1:SWE:TYPE LIN", "SENS1:SWE:TYPE CW", "SENS1:AVER OFF", "TRIG:SOUR IMM"]
ACCEPTED += ["SENS1:SWE:MODE HOLD", "SENS1:SWE:MODE CONT", "FORM:BORD SWAP"]
# As float32, its bytes are 0a 0a 0a 3d.
LINE_FEEDS = struct.unpack("<f", b"\n\n\n=")[0]


class Pna:
    def __init__(self, traces=None, block_end=b"\n", clamp=lambda header, value: value):
        self.numbers, self.traces = dict(NUMBERS), traces or {"CH1_S11_1": "S11"}
        self.block_end, self.clamp = block_end, clamp
        self.errors, self.heard = ['-410,"Query INTERRUPTED"'], []
        self.rf, self.bits, self.sweeps, self.selected = True, 32, 0, None

    def answer(self, line):
        self.heard.append(line)
        header, _, argument = line.partition(" ")
        number = self.numbers
        if header in number:
            number[header] = self.clamp(header, float(argument))
            if number["SENS1:FREQ:STAR"] > number["SENS1:FREQ:STOP"]:
                self.errors.append('-222,"Data out of range"')
        elif header.endswith("?") and header[:-1] in number:
            return f"{number[header[:-1]]:+.11E}\n".encode()
        elif line in ("OUTP ON", "OUTP OFF"):
            self.rf = argument == "ON"
        elif line in ("FORM REAL,32", "FORM REAL,64"):
            self.bits = int(line[-2:])
        elif header == "CALC1:PAR:EXT" and argument.split("'")[1] not in self.traces:
            self.traces[argument.split("'")[1]] = argument.split(",")[1]
        elif header == "CALC1:PAR:SEL" and argument.strip("'") in self.traces:
            self.selected = self.traces[argument.strip("'")]
        elif line == "SENS1:SWE:MODE SING;*OPC?":
            self.sweeps += 1
            return b"+1\n"
        elif line == "SENS1:X?":
            ends = number["SENS1:FREQ:STAR"], number["SENS1:FREQ:STOP"]
            return self.block(np.linspace(*ends, int(number["SENS1:SWE:POIN"])))
        elif line == "CALC1:DATA? SDATA":
            return self.block(np.tile([self.sweeps, LINE_FEEDS], int(number["SENS1:SWE:POIN"])))
        elif line not in ACCEPTED:
            return self.text(line)
        return b""

    def text(self, line):
        if line == "SYST:ERR?":
            return (self.errors.pop(0) if self.errors else '+0,"No error"').encode() + b"\n"
        replies = {
            "*IDN?": "Agilent Technologies, N5242A, MY123, A.10.65.01",
            "OUTP?": str(int(self.rf)),
            "CALC1:PAR:CAT:EXT?": '"' + ",".join(map(",".join, self.traces.items())) + '"',
        }
        if line not in replies:
            self.errors.append('-113,"Undefined header"')
            return b""
        return replies[line].encode() + b"\n"

    def block(self, values):
        payload = values.astype(f"<f{self.bits // 8}").tobytes()
        return b"#%d%d" % (len(str(len(payload))), len(payload)) + payload + self.block_end


class Server:
    """Serves `pna` on a loopback port, as a raw socket or over HiSLIP."""

    def __init__(self, pna, hislip=False, piece=1 << 20, delay=lambda line: 0.0):
        self.pna, self.piece, self.delay = pna, piece, delay
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        self.resource = "TCPIP0::127.0.0.1::" + (
            f"hislip0,{port}::INSTR" if hislip else f"{port}::SOCKET"
        )
        self.clients = []
        self._serve = self._hislip if hislip else self._socket
        threading.Thread(target=self._accept, daemon=True).start()

    def hang_up(self):
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            client.close()

    def close(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.hang_up()

    def _accept(self):
        with suppress(OSError):
            while True:
                self.clients.append(client := self.listener.accept()[0])
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _socket(self, client):
        with suppress(OSError), client.makefile("rb") as lines:
            for line in lines:
                reply = self.pna.answer(command := line.decode().strip())
                time.sleep(self.delay(command))
                for at in range(0, len(reply), self.piece):
                    client.sendall(reply[at : at + self.piece])

    def _hislip(self, client):
        header = struct.Struct("!2sBBIQ")
        # Initialize, AsyncInitialize, AsyncMaxMsgSize, AsyncDeviceClear, DeviceClearComplete.
        responses = {0: 1, 17: 18, 15: 16, 19: 23, 8: 9}
        with suppress(OSError), client.makefile("rb") as stream:
            while start := stream.read(header.size):
                _, kind, _, parameter, size = header.unpack(start)
                payload = stream.read(size)
                if kind == 7 and (reply := self.pna.answer(payload.decode().strip())):
                    client.sendall(header.pack(b"HS", 7, 0, parameter, len(reply)) + reply)
                elif kind in responses:
                    body = payload if kind == 15 else b""
                    client.sendall(header.pack(b"HS", responses[kind], 0, 0, len(body)) + body)
