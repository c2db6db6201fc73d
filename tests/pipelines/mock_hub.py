"""A stand-in for the Hugging Face Hub on loopback, with the three kinds of request that HfFileSystem reads through."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
import urllib.parse


class _Handler(http.server.BaseHTTPRequestHandler):
    """Serves each folder `<root>/<user>/<repo>` as the main revision of a dataset repository."""

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        route = re.fullmatch(
            r'(?:/api)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve)/main/?(.*))?', urllib.parse.unquote(url.path)
        )
        if route is None or not (repository := self.server.root / route[1]).is_dir():
            return self._reply(404, b'', {'X-Error-Code': 'RepoNotFound'})
        path = repository / (route[3] or '')
        if route[2] == 'resolve' and path.is_file():
            return self._send_file(path.read_bytes())
        if route[2] == 'tree' and path.is_dir():
            found = path.rglob('*') if 'recursive=true' in url.query.lower() else path.iterdir()
            return self._reply(200, json.dumps([_entry(each, repository) for each in sorted(found)]).encode())
        if route[2] in (None, 'revision'):
            return self._reply(200, json.dumps({'id': route[1], 'sha': '0' * 40}).encode())
        return self._reply(404, b'', {'X-Error-Code': 'EntryNotFound'})

    def _send_file(self, data):
        if wanted := re.fullmatch(r'bytes=(\d+)-(\d+)', self.headers.get('Range', '')):
            part = data[int(wanted[1]) : int(wanted[2]) + 1]
            self._reply(206, part, {'Content-Range': f'bytes {wanted[1]}-{wanted[2]}/{len(data)}'})
        else:
            self._reply(200, data)

    def _reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {**dict(headers), 'Content-Length': len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _entry(path, repository):
    data = path.read_bytes() if path.is_file() else b''
    kind = 'file' if path.is_file() else 'directory'
    name = str(path.relative_to(repository))
    return {'type': kind, 'path': name, 'size': len(data), 'oid': hashlib.sha1(data).hexdigest()}


@contextlib.contextmanager
def serving(root):
    """Yields the environment that points a child process's huggingface_hub at the repositories under `root`."""
    with http.server.ThreadingHTTPServer(('127.0.0.1', 0), _Handler) as server:
        server.root = root
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                'HF_ENDPOINT': f'http://127.0.0.1:{server.server_port}',
                'HF_HOME': str(root / '.home'),
                'HF_HUB_DISABLE_IMPLICIT_TOKEN': '1',
                'HF_HUB_DISABLE_TELEMETRY': '1',
                'HF_HUB_OFFLINE': '0',
            }
        finally:
            server.shutdown()
