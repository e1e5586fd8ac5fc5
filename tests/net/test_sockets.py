import json
import os
import socket

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from hil.errors import InputError
from hil.net.keys import Keys, load_keys, make_keys
from hil.net.messages import MAX_MESSAGE_BYTES, MalformedMessage, Message, decode, encode
from hil.net.sockets import bind, check_address, connect, port_of


def test_frames_are_as_documented():
    trace = np.array([1 + 2j], np.complex64)
    topic, header, data = encode(Message("run.point", {"index": 7}, {"response": trace}))
    assert topic == b"run.point"
    assert json.loads(header) == {
        "version": 1,
        "body": {"index": 7},
        "arrays": [["response", "<c8", [1]]],
    }
    assert bytes(data) == bytes.fromhex("0000803f 00000040")


@given(hnp.arrays(st.sampled_from("?bBhHiqefdFD"), hnp.array_shapes(min_dims=0, min_side=0)))
def test_arrays_survive_in_any_memory_order(array):
    frames = [bytes(frame) for frame in encode(Message("t", {}, {"a": array.T}))]
    np.testing.assert_array_equal(decode(frames).arrays["a"], array.T, strict=True)


@given(
    st.sampled_from(["<f4", "|O", "<U1", "|u1", ">f4", "f4,f4"]),
    st.lists(st.integers(-2, 3) | st.just(2**70), max_size=3),
    st.binary(max_size=12),
)
def test_any_header_gives_a_true_array_or_is_malformed(kind, shape, data):
    header = json.dumps({"version": 1, "body": {}, "arrays": [["a", kind, shape]]}).encode()
    try:
        array = decode([b"t", header, data]).arrays["a"]
    except MalformedMessage:
        return
    assert (array.dtype.str, list(array.shape), array.tobytes()) == (kind, shape, data)


def test_malformed_and_oversized_messages_are_dropped_and_counted():
    bad = [
        [b"only a topic"],
        [b"t", b"not json"],
        [b"\xff", b'{"version": 1, "body": {}}'],
        [b"t", b'{"version": 2, "body": {}}'],
        [b"t", b'{"version": 1, "body": {}}', b"a frame too many"],
        encode(Message("t", {}, {"a": np.zeros(MAX_MESSAGE_BYTES, np.uint8)})),
    ]
    with bind(zmq.PULL) as taker, connect(zmq.PUSH, taker.address) as giver:
        assert all(map(giver.send_frames, bad))
        giver.send(Message("good"))
        assert (taker.receive(30).topic, taker.dropped) == ("good", len(bad))


def test_a_full_queue_refuses_and_newest_passes_over_the_rest():
    with (
        bind(zmq.PULL, "inproc://full", queue=2) as taker,
        connect(zmq.PUSH, taker.address, queue=2) as giver,
    ):
        taken = sum(giver.send(Message("n", {"n": n})) for n in range(100))
        assert taken == 4
        assert (taker.newest(1).body, taker.skipped) == ({"n": 3}, 3)


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "[::]", "192.0.2.1", "mast", "127.0.0.1.example"])
def test_off_loopback_needs_keys(host):
    with pytest.raises(InputError, match="needs keys"):
        check_address(f"tcp://{host}:7400", None)


@pytest.mark.parametrize("address", ["127.0.0.1:1", "tcp://127.0.0.1", "tcp://127.0.0.1:1;b:1"])
def test_other_spellings_are_refused(address):
    with pytest.raises(InputError, match="not an address"):
        check_address(address, None)


def test_only_trusted_keys_get_in(tmp_path):
    folders = make_keys(tmp_path)
    ours = load_keys(folders["controller"])
    knows_the_node = Keys(*zmq.curve_keypair(), ours.trusted)
    with bind(zmq.PULL, keys=load_keys(folders["node"])) as node:
        for name, keys in {"plain": None, "stranger": knows_the_node}.items():
            with connect(zmq.PUSH, node.address, keys) as client:
                client.send(Message(name))
                assert node.receive(0.3) is None
        with connect(zmq.PUSH, node.address, ours) as client:
            client.send(Message("ours"))
            assert node.receive(30).topic == "ours"


def test_keys_are_private_and_never_replaced_unasked(tmp_path):
    secret = make_keys(tmp_path)["node"] / "node.key_secret"
    assert os.name == "nt" or secret.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="already exists"):
        make_keys(tmp_path)
    with pytest.raises(InputError, match="name one of those two"):
        load_keys(tmp_path)
    secret.write_text(secret.read_text()[:-12])
    with pytest.raises(InputError, match="damaged"):
        load_keys(secret.parent)


def test_bytes_without_a_handshake_are_no_message():
    frames = [(0, b""), (1, b"t"), (0, b'{"version": 1, "body": {}}')]  # ZeroMQ's first protocol
    with (
        bind(zmq.PULL) as taker,
        socket.create_connection(("127.0.0.1", port_of(taker.address))) as plain,
    ):
        plain.sendall(b"".join(bytes([len(data) + 1, more]) + data for more, data in frames))
        assert taker.receive(0.3) is None


def test_a_queue_that_is_kept_empty_never_refuses():
    with (
        bind(zmq.PULL, "inproc://fast", queue=1) as taker,
        connect(zmq.PUSH, taker.address, queue=1) as giver,
    ):
        assert all(giver.send(Message("n")) and taker.receive(1) for _ in range(200))
