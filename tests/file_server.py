"""A local server of one folder's files. It also answers as a proxy would."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.resumes
        server.asked.append((name, start))
        if not (server.folder / name).is_file():
            return self.send_error(404)
        if not (content := (server.folder / name).read_bytes()[start:]):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content[: server.breaks.pop(name, None)])

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder, tls=None):
    """`breaks` gives the files whose next download ends early, and after how many bytes."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.asked, server.breaks, server.resumes = folder, [], {}, True
        server.address = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
