"""Downloads from a hub on this machine that fails in each of the usual ways."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from shoal.features import hub

COMMIT = "1" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server = self.server
        server.asked.append((self.path, self.headers["User-Agent"]))
        time.sleep(server.delay)
        self.send_response(server.status)
        headers = {"X-Repo-Commit": COMMIT, "ETag": "abc", "Content-Length": "2"}
        for name, value in (headers | {"X-Error-Code": server.code}).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.status, server.code, server.delay = [], 200, "", 0
        server.handle_error = lambda *_: None  # a client that gave up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address, constants = f"http://127.0.0.1:{server.server_port}", hub.client().constants
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        hub.client().close_session()  # so that the next one heeds that
        yield server
        hub.client().close_session()
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "code", "revision", "said"),
    [
        (503, "", COMMIT, "503.*try again online"),
        (401, "", COMMIT, "401.*hf auth login"),
        (403, "GatedRepo", None, "accept any terms"),
        (404, "RepoNotFound", None, "neither a folder nor a model"),
        (404, "EntryNotFound", COMMIT, "it has no config.json"),
    ],
)
def test_a_hub_that_refuses_is_asked_once_and_explained(server, status, code, revision, said):
    server.status, server.code = status, code
    with pytest.raises(ValueError, match=said):
        hub.fetch("a/b", "config.json", revision)
    assert [path for path, _ in server.asked] == [f"/a/b/resolve/{revision or 'main'}/config.json"]


def test_a_misspelt_folder_is_not_sent_to_the_hub(server):
    with pytest.raises(ValueError, match="models/mine/v2 is neither a folder nor a model"):
        hub.fetch("models/mine/v2", "config.json", None)
    assert not server.asked


def test_a_cache_that_cannot_be_written_is_named_with_the_way_out(server, tmp_path):
    (tmp_path / "hub").touch()
    with pytest.raises(hub.OfflineError, match="set HF_HUB_CACHE to a writable folder"):
        hub.fetch("a/b", "config.json", COMMIT)


def test_the_user_decides_how_long_to_wait_and_a_cached_file_outlasts_the_hub(server, monkeypatch):
    path = hub.fetch("a/b", "config.json", None)
    assert (path.parent.name, path.read_text()) == (COMMIT, "{}")
    server.delay = 0.3
    monkeypatch.setattr(hub.client().constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
    assert hub.fetch("a/b", "config.json", None) == path
    with pytest.raises(hub.OfflineError, match="timed out"):
        hub.fetch("a/c", "config.json", None)


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_of_decades_still_downloads(server, monkeypatch, setting):
    monkeypatch.setattr(hub.client().constants, setting, 1_500_000_000)
    assert hub.fetch("a/b", "config.json", COMMIT).read_text() == "{}"


def test_telemetry_is_off_though_the_caller_imported_the_client_first(server, torch):
    hub.client().constants.HF_HUB_DISABLE_TELEMETRY = False
    hub.fetch("a/b", "config.json", COMMIT)
    assert all(path.startswith("/a/b/") and "torch" not in agent for path, agent in server.asked)
