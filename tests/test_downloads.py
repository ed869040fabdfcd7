"""Downloads, from a server on this machine that stands in for each data set's makers."""

import functools
import hashlib
import http.server
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from test_datasets import write

import xailab as xl
from xailab.body.bodypix import network
from xailab.datasets import location, traffic_signs
from xailab.datasets.location import Download, locate


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Gives a `Download` for a file in `tmp_path`. The cache starts empty."""
    monkeypatch.setenv("XAILAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("XAILAB_DATA", raising=False)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def download(name):
            checksum = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
            return Download(f"http://127.0.0.1:{server.server_port}/{name}", checksum)

        yield download
        server.shutdown()


def test_a_download_is_checked_unpacked_and_kept(tmp_path, serve):
    write(tmp_path / "source/inner/a.txt", "hello")
    shutil.make_archive(tmp_path / "set", "zip", tmp_path / "source")
    good = serve("set.zip")
    with pytest.raises(OSError, match=r"Put .*set\.zip in .*downloads"):
        locate("toy", None, [Download(good.url, "0" * 64)])
    assert not (tmp_path / "cache/toy").exists()
    locate("toy", None, [good])
    (tmp_path / "set.zip").unlink()
    assert (locate("toy", None, [good]) / "inner/a.txt").read_text() == "hello"


@pytest.mark.parametrize("hangs", [False, True])
def test_a_sign_in_page_or_a_hang_is_not_kept(tmp_path, monkeypatch, hangs):
    class Portal(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "7")
            self.end_headers()
            released.wait(10) if hangs else self.wfile.write(b"Sign in")

    monkeypatch.setenv("XAILAB_CACHE", str(tmp_path))
    monkeypatch.setattr(location, "TIMEOUT_SECONDS", 0.3)
    released = threading.Event()
    with http.server.HTTPServer(("127.0.0.1", 0), Portal) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(OSError, match="Could not download"):
            locate("toy", None, [Download(f"http://127.0.0.1:{server.server_port}/set.zip", None)])
        released.set()
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and file.name != ".lock"]


def test_bodypix_passes_its_pinned_checksums(data, tmp_path, serve, monkeypatch, camera):
    def from_loopback(item):
        shutil.copy(data / "bodypix" / item.into / item.file_name, tmp_path)
        return replace(item, url=serve(item.file_name).url)

    monkeypatch.setattr(network, "DOWNLOADS", [*map(from_loopback, network.DOWNLOADS)])
    downloaded, given = (
        xl.segment_body(camera.image, camera.box, 0, bodypix=source)
        for source in (None, data / "bodypix")
    )
    assert (tmp_path / "cache/bodypix").is_dir()
    np.testing.assert_array_equal(downloaded.labels, given.labels)


def test_gtsrbs_three_archives_make_both_splits(data, tmp_path, serve, monkeypatch):
    official, archives = data / "formats/gtsrb-official", []
    for part in ("GTSRB/Final_Training", "GTSRB/Final_Test", "GT-final_test.csv"):
        shutil.make_archive(tmp_path / str(len(archives)), "zip", official, part)
        archives.append(serve(f"{len(archives)}.zip"))
    monkeypatch.setattr(traffic_signs, "_GTSRB_DOWNLOADS", archives)
    for split in ("train", "test"):
        assert xl.datasets.gtsrb(split).digest() == xl.datasets.gtsrb(split, official).digest()
