"""Downloads, against a server that the test runs on the loopback address."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import write_idx

from shoal import load_data
from shoal.data.readers import downloads


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """Points "mnist" at mirrors that each fail in their own way; returns the requests made."""
    images = np.random.default_rng(0).integers(0, 256, (20, 4, 4))
    folder = write_idx(tmp_path / "site", images, np.arange(20) % 2, zipped=True)
    files, requests = {path.name: path.read_bytes() for path in folder.iterdir()}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            _, kind, name = self.path.split("/")
            body = b"<html>Sign in</html>" if kind == "page" else files[name]
            self.send_response(404 if kind == "gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:10] if kind == "cut" else body)

        def log_message(self, *arguments):
            pass

    def use(*kinds):
        ports = [closed.getsockname()[1] if k == "down" else server.server_port for k in kinds]
        urls = tuple(f"http://127.0.0.1:{p}/{k}/" for p, k in zip(ports, kinds, strict=True))
        sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        monkeypatch.setitem(downloads.SOURCES, "mnist", downloads.Source(urls, sums, ("no", "yes")))
        return requests

    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield use
        server.shutdown()


def test_bad_mirrors_are_passed_over_and_the_files_are_fetched_once(mirrors):
    requests, shares = mirrors("cut", "page", "gone", "down", "good"), []
    assert load_data("mnist", tasks=lambda name: shares.append).classes.tolist() == ["no", "yes"]
    assert (len(requests), shares[-1]) == (8, 1)
    load_data("mnist")
    assert len(requests) == 8


def test_when_all_fail_the_message_says_where_to_put_the_file(mirrors, tmp_path):
    mirrors("cut", "page", "down")
    with pytest.raises(OSError, match=r"page.*wrong checksum.*put it at .*cache.mnist.train-"):
        load_data("mnist")
    assert not list((tmp_path / "cache" / "mnist").iterdir())
    for file in (tmp_path / "site").iterdir():
        file.rename(tmp_path / "cache" / "mnist" / file.name)
    assert len(load_data("mnist").X_train) == 16


def test_a_damaged_copy_in_the_cache_is_fetched_again(mirrors, tmp_path):
    requests = mirrors("good")
    load_data("mnist")
    next((tmp_path / "cache" / "mnist").iterdir()).write_bytes(b"damaged")
    assert len(load_data("mnist").X_train) == 16
    assert len(requests) == 3


def test_a_socks_proxy_without_its_package_is_named_as_the_cause(mirrors, monkeypatch):
    if find_spec("socks"):
        pytest.skip("PySocks is installed")
    mirrors("down")
    (url,) = downloads.SOURCES["mnist"].mirrors
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", url.replace("http", "socks5"))
    with pytest.raises(OSError, match=r"\(a SOCKS proxy needs: pip install PySocks\)"):
        load_data("mnist")
