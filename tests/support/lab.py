"""A board and an analyser written from the makers' command lists, sharing no code with hil.

The analyser's trace spells out the pattern that the board showed during the sweep, so a row paired
with the wrong pattern cannot go unnoticed.
"""

import os
import re
import select
import socket
import struct
import threading
import time
import tty

import numpy as np

DESIGN_BENCH = """
[surface]
profile = "open-source-ris"
port = "{port}"

[receiver]
profile = "keysight-pna"
resource = "TCPIP0::127.0.0.1::{socket}::SOCKET"
start = "5.5 GHz"
stop = "5.6 GHz"
points = 11
power = "-10 dBm"
"""


def signature(number, points=11):
    """Eight complex values hold the pattern's sixteen 16-bit words."""
    words = np.frombuffer(number.to_bytes(32, "big"), ">u2") / 65536
    return np.resize(words[::2] + 1j * words[1::2], points)


def as_number(states):
    return int("".join(map(str, np.ravel(states))), 2)


class Lab:
    def __init__(self, folder, sweep_s=0.0):
        self.sweep_s, self.silent = sweep_s, False
        self.pattern, self.rf_on, self.ever_on, self.sweeps = 0, False, False, 0
        self.commands, self.errors, self.trace = [], [], np.zeros(11, complex)
        self.values = {
            "SENS1:FREQ:STAR": "1e9", "SENS1:FREQ:STOP": "2e9", "SENS1:SWE:POIN": "201",
            "SENS1:BWID": "1e5", "SOUR1:POW": "0", "SENS1:SWE:TYPE": "LIN", "FORM": "ASC,0",
            "FORM:BORD": "NORM", "TRIG:SOUR": "IMM", "SENS1:SWE:MODE": "CONT", "SENS1:AVER": "0",
            "CALC1:PAR:SEL": "'CH1_S11_1'",
        }  # fmt: skip
        self.traces = ["CH1_S11_1,S11"]
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.server = socket.create_server(("127.0.0.1", 0))
        self.bench = folder / "lab.toml"
        port, number = os.ttyname(self.slave), self.server.getsockname()[1]
        self.bench.write_text(DESIGN_BENCH.format(port=port, socket=number))
        self.closing = False
        self.threads = [threading.Thread(target=f) for f in (self._board, self._analyser)]
        for thread in self.threads:
            thread.start()

    def close(self):
        self.closing = True
        for thread in self.threads:
            thread.join()
        self.server.close()
        os.close(self.master)
        os.close(self.slave)

    def await_sweeps(self, count, process):
        while self.sweeps < count:
            assert process.poll() is None, process.communicate()
            time.sleep(0.002)

    def _readable(self, handle):
        while not self.closing:
            if select.select([handle], [], [], 0.05)[0]:
                return True
        return False

    def _board(self):
        pending = b""
        while self._readable(self.master):
            *lines, pending = (pending + os.read(self.master, 4096)).split(b"\n")
            for line in [] if self.silent else lines:
                if match := re.search(rb"!0X([0-9A-F]{64})$", line.upper()):
                    self.pattern = int(match[1], 16)
                    os.write(self.master, b"#OK\n")
                elif line.upper().endswith(b"?PATTERN"):
                    os.write(self.master, b"#0X%064X\n" % self.pattern)
                elif line.upper().endswith(b"?SERIALNO"):
                    os.write(self.master, b"#SerNo:  12\n")
                elif line.upper().endswith(b"?VEXT"):
                    os.write(self.master, b"#09.14 V\n")

    def _analyser(self):
        while self._readable(self.server):
            with self.server.accept()[0] as client:
                pending = b""
                try:
                    while self._readable(client) and (data := client.recv(4096)):
                        *lines, pending = (pending + data).split(b"\n")
                        for part in b";".join(lines).decode().split(";") if lines else ():
                            if (reply := self._obey(part.strip(": "))) is not None:
                                client.sendall(
                                    (reply if type(reply) is bytes else reply.encode()) + b"\n"
                                )
                except ConnectionError:
                    pass

    def _block(self, values):
        if self.values["FORM"].startswith("ASC"):
            return ",".join(f"{value:+.12e}" for value in values)
        order = "<" if self.values["FORM:BORD"] == "SWAP" else ">"
        kind = "d" if self.values["FORM"].endswith("64") else "f"
        data = struct.pack(f"{order}{len(values)}{kind}", *values)
        return b"#%d%d" % (len(str(len(data))), len(data)) + data

    def _obey(self, text):
        self.commands.append(text)
        header, _, value = text.partition(" ")
        points = int(float(self.values["SENS1:SWE:POIN"]))
        if text == "SENS1:SWE:MODE SING":
            time.sleep(self.sweep_s)
            self.trace = signature(self.pattern, points) * self.rf_on
            self.sweeps += 1
        elif header == "OUTP":
            self.rf_on = value == "ON"
            self.ever_on |= self.rf_on
        elif header == "CALC1:PAR:EXT":
            self.traces.append(value.replace("'", ""))
        elif header in self.values:
            self.values[header] = {"OFF": "0", "ON": "1"}.get(value, value)
        elif header == "CALC1:DATA?":
            return self._block(self.trace.view(float))
        elif header == "SENS1:X?":
            span = (float(self.values[f"SENS1:FREQ:{end}"]) for end in ("STAR", "STOP"))
            return self._block(np.linspace(*span, points))
        elif header == "SYST:ERR?":
            return self.errors.pop(0) if self.errors else '+0,"No error"'
        elif header == "*CLS":
            self.errors.clear()
        elif header.endswith("?") and header[:-1] in self.values:
            return self.values[header[:-1]]
        else:
            reply = {
                "*IDN?": "Keysight Technologies,N5242A,MY1234,A.10.65.01",
                "*OPC?": "+1",
                "OUTP?": str(int(self.rf_on)),
                "SENS1:SWE:TIME?": str(self.sweep_s),
                "CALC1:PAR:CAT:EXT?": f'"{",".join(self.traces)}"',
            }.get(header)
            if reply is None:
                self.errors.append('-113,"Undefined header"')
            return reply
        return None
