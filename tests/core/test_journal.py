import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.campaign.store.journal import START, JournalReader, JournalWriter, frame
from hil.errors import InputError

RECORDS = st.lists(st.tuples(st.sampled_from([b"P", b"E"]), st.binary(max_size=40)), max_size=8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("journal") / "run.h5.journal"


def test_bytes_are_as_documented(path):
    path.write_bytes(START)
    writer = JournalWriter(path)
    writer.append(b"E", b"abc")
    writer.close()
    checksum = struct.pack("<I", zlib.crc32(b"\3\0\0\0Eabc"))
    assert path.read_bytes() == b"RISHILJ\1" + b"\3\0\0\0E" + checksum + b"abc"


@given(RECORDS, st.integers(0, 400), st.sampled_from([b"", bytes(64), b"\xff" * 64]))
def test_a_torn_write_loses_only_itself(path, records, cut, litter):
    body = b"".join(frame(*record) for record in records)
    path.write_bytes(START + body[:cut] + litter)
    kept = path.read_bytes()[len(START) :]
    whole = max(
        count
        for count in range(len(records) + 1)
        if kept.startswith(b"".join(frame(*record) for record in records[:count]))
    )
    assert list(JournalReader(path)) == records[:whole]


@given(RECORDS.filter(len), st.integers(0, 10**6))
def test_a_flipped_bit_never_yields_a_changed_record(path, records, bit):
    body = bytearray(b"".join(frame(*record) for record in records))
    body[bit // 8 % len(body)] ^= 1 << bit % 8
    path.write_bytes(START + body)
    read = list(JournalReader(path))
    assert len(read) < len(records) and read == records[: len(read)]


@pytest.mark.parametrize(("start", "words"), [(b"RISHILJ\2", "newer"), (b"PK\3\4", "not a run")])
def test_other_files_are_refused(path, start, words):
    path.write_bytes(start)
    with pytest.raises(InputError, match=words):
        list(JournalReader(path))
