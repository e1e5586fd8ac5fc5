import pytest
from support.console import console_on
from support.core import write, write_bench, write_sweep
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from hil import run_campaign
from hil.errors import InputError
from hil.ui.console.server import Console


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    camera = '[camera]\nsource = "rtsp://admin:hunter2@127.0.0.1:1/video"'
    bench, runs = write_bench(outside, camera), outside / "runs"
    run_campaign(write_sweep(outside, "random = 2"), bench, outside / "private.h5")
    runs.mkdir()
    (runs / "ours.h5").write_bytes((outside / "private.h5").read_bytes())
    (runs / "link.h5").symlink_to(outside / "private.h5")
    (runs / "link.toml").symlink_to(outside / "sweep.toml")
    write(runs / "foreign.h5", "not HDF5")
    with console_on(bench, runs) as client:
        client.await_status(phase="idle")
        yield client


@pytest.mark.parametrize("path", ["/", "/static/app.js", "/api/state", "/report/ours.h5", "/none"])
def test_every_page_needs_the_token(client, path):
    for wrong in ({}, {"token": ""}, {"token": client.token[:-1]}, {"token": "é"}):
        assert client.http.get(path, params=wrong).status_code == 401
    assert client.http.post("/api/rf-off").status_code == 401


def test_other_hosts_and_pages_are_refused_even_with_the_token(client):
    assert client.get("/", headers={"Origin": client.base}).status_code == 200
    assert client.get("/", headers={"Host": "localhost:9000"}).status_code == 200  # a tunnel
    bearer = {"Authorization": f"Bearer {client.token}"}
    assert client.http.get("/api/state", headers=bearer).status_code == 200
    for header in (
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert client.get("/", headers=header).status_code == 403


def test_the_socket_has_the_same_door(client):
    address = client.base.replace("http", "ws") + "/live"
    tokened = f"{address}?token={client.token}"
    for url, origin in ((address, client.base), (tokened, "http://other.example")):
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, origin=origin, proxy=None)
    with connect(tokened, origin=client.base, proxy=None) as socket:
        socket.send("next")
        assert '"status"' in socket.recv(60)
        with pytest.raises(TimeoutError):
            socket.recv(0.3)  # a browser that does not ask is sent nothing


def test_nothing_outside_the_run_folder_is_served_or_started(client):
    assert [run["name"] for run in client.panel("folder")["runs"]] == ["ours.h5"]
    for path in ("/report/..%2Fprivate.h5", "/report/link.h5", "/static/..%2Fserver.py"):
        assert client.get(path).status_code == 404
    for name in ("../sweep.toml", "link.toml"):
        assert "is not in" in client.post("start", name=name)["error"]
    assert "hunter2" not in client.get("/api/state").text


def test_bad_requests_are_refused_with_a_reason(client):
    assert "Malformed" in client.post("start", name=3)["error"]
    assert "too large" in client.post("preview", text="0" * 1_100_000)["error"]
    assert "64" in client.post("preview", text="0x12")["error"]
    assert "No run" in client.post("pause")["error"]


def test_it_will_not_listen_everywhere_or_with_a_weak_token(tmp_path):
    with pytest.raises(InputError, match="own addresses"):
        Console(tmp_path / "bench.toml", host="0.0.0.0")
    with pytest.raises(InputError, match="12 to 200"):
        Console(tmp_path / "bench.toml", token="1234")
