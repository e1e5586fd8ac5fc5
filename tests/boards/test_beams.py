"""Boards that take only a beam's number or angle."""

import socket
from contextlib import closing

import numpy as np
import pytest
from support.boards import board, show, shown, simulated

import hil
from hil.errors import DeviceFault, InputError
from hil.files.patterns import read_patterns
from hil.rf.codebooks import steering
from hil.rf.propagation import direction, wavenumber
from hil.rf.surface import model_from_arrays, model_to_arrays

FEED_M = [0.4, 0, 1]


def udp_socket():
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind(("127.0.0.1", 0))
    made.settimeout(5)
    return made


def test_mmwall_is_sent_an_angle_and_answers_to_another_port():
    with udp_socket() as unused:
        reply_port = unused.getsockname()[1]
    with udp_socket() as wall, udp_socket() as mouth:
        address = f"udp://127.0.0.1:{wall.getsockname()[1]}"
        with closing(board("mmwall", address, reply_port=reply_port, timeout=0.05)) as surface:
            surface.open()
            beams = steering(surface.model, 26e9, FEED_M, [30, -70, 0, 12.3])
            for beam, text in zip(beams, [b"30", b"-70", b"0", b"12"], strict=True):
                surface.send(beam)
                datagram, (host, _) = wall.recvfrom(4)
                assert datagram == text
                mouth.sendto(b"Done", (host, reply_port))
                surface.wait()
            with pytest.raises(DeviceFault, match="no reply"):
                show(surface, beams[0])
            with pytest.raises(
                DeviceFault, match=f"cannot listen for replies on port {reply_port}"
            ):
                board("mmwall", address, reply_port=reply_port).open()
    assert board("mmwall").profile.protocol.reply_port == 3001


def test_a_simulated_beam_points_where_it_was_asked_to():
    with simulated("mmwall") as bench:
        model, azimuths = bench.model, np.arange(-89, 90)
        show(bench.surface, steering(model, 26e9, FEED_M, [-41])[0])
        paths = np.exp(1j * wavenumber(26e9) * direction(azimuths) @ model.positions_m.T)
        assert azimuths[abs(paths @ model.reflection(shown(bench), 26e9)[0]).argmax()] == -41


def test_nothing_but_its_own_beams_is_asked_of_it():
    model = model_from_arrays(*model_to_arrays(board("mmwall").model))
    for azimuth, elevation in (72, 0), (0, 10):
        with pytest.raises(InputError, match="azimuths of -70 to 70"):
            steering(model, 26e9, FEED_M, [azimuth], [elevation])
    patterns = model.random_patterns(3, np.random.default_rng(0))
    patterns[2, 0, 5] ^= 1
    assert model.first_problem(patterns)[0] == 2
    with pytest.raises(InputError, match="only its own 141 beams"):
        model.coarse(4)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("rows = 1\ncolumns = 1\nbits = 6\nbeams.numbers = { start = 1, stop = 50 }", [[7]]),
        ('rows = 1\ncolumns = 3\nbeams = { patterns = "own.csv", numbers = [5, 7] }', [[0, 1, 1]]),
    ],
)
def test_a_beam_is_sent_by_its_number(tmp_path, text, pattern):
    (tmp_path / "own.csv").write_text("1,0,0\n0,1,1\n")
    (tmp_path / "b.toml").write_text(
        f'{text}\npitch = 0.01\n[protocol]\nframe = "BEAM {{beam:dec}}\\n"\nack = "{{beam:u8}}"'
    )
    with simulated(str(tmp_path / "b.toml")) as bench:
        assert bench.surface.frames(np.array(pattern)) == [(b"BEAM 7\n", b"\x07")]
        show(bench.surface, np.array(pattern))
        assert shown(bench).tolist() == pattern
        assert bench.model.first_problem(np.zeros_like([pattern])) is not None


def test_a_list_of_beams_is_in_decimal_unless_it_says_otherwise(tmp_path):
    (tmp_path / "beams.csv").write_text("beam\n1\n17\n0x11\n50\n")
    assert read_patterns(tmp_path / "beams.csv", (1, 1), 64)[:].ravel().tolist() == [1, 17, 17, 50]


def test_the_doctor_searches_with_the_boards_own_beams():
    receiver = {"profile": "keysight-pna", "frequency": "26 GHz", "power": -10}
    bench = {"surface": {"profile": "mmwall"}, "receiver": receiver}
    findings = hil.doctor(bench | {"simulation": {"dead_share": 1}})
    assert "does not change the signal" in str(findings)
