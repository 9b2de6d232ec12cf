"""Loopback servers."""

import contextlib
import functools
import socket
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cli import wait_until


class Files(SimpleHTTPRequestHandler):
    """Serves a folder, after playing the server's scripted `faults`: statuses, or "cut"."""

    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "cut":
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"only the start")
        elif fault:
            self.send_error(fault)
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.requests, server.faults = [], []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextlib.contextmanager
def file_server(folder):
    with serving(functools.partial(Files, directory=str(folder))) as server:
        server.folder = folder
        yield server


@contextlib.contextmanager
def program(command_for_port):
    """Run a server program on a free port; yields its address."""
    port = free_port()
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command_for_port(port))), **silent) as child:
        try:
            wait_until(lambda: _listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            child.kill()


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
