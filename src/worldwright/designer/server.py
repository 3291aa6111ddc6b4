"""The designer's server. It listens on loopback, answers its own page alone, and saves to one file."""

import contextlib
import errno
import http.server
import importlib.resources
import json
import re
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from worldwright.core.errors import UsageError, WorldwrightError
from worldwright.core.files import parse_json
from worldwright.designer._drafts import body_in, draft_from, file_of, first_draft, world_from
from worldwright.designer._playing import play, task_lines, trained_in
from worldwright.designer._saving import Conflict, content_of, save, version_of

USUAL_PORT = 8765  # the browser keeps a draft by port
LARGEST_REQUEST = 16 * 2**20
_PAGE = importlib.resources.files("worldwright.designer") / "page"
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PALETTE = {name: name.title() for name in ("EMPTY", "RIGID", "SOFT", "FIXED", "CONTRACTILE")}
_PALETTE |= {"H_ACT": "Horizontal actuator", "V_ACT": "Vertical actuator"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Designer(http.server.ThreadingHTTPServer):
    """`file` is the world to open and to save to. `policy` is the folder of a run that the page may play."""

    def __init__(self, file: Path | None, policy: Path | None = None, port: int | None = None) -> None:
        self.file = file and file.expanduser().absolute()
        if self.file and (self.file.suffix.lower() != ".json" or not self.file.parent.is_dir()):
            raise UsageError(f"The world must be a .json file in a folder that exists, but is {self.file}.")
        self.trained, self._lock = policy and trained_in(policy), threading.Lock()
        self.opening()  # so that a faulty file is refused here, and never overwritten
        try:
            super().__init__(("127.0.0.1", USUAL_PORT if port is None else port), _Handler)
        except (OSError, OverflowError) as error:
            if port is not None or getattr(error, "errno", None) != errno.EADDRINUSE:
                raise UsageError(f"The port {port} cannot be used ({error}). Choose another with --port.") from None
            super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def opening(self) -> dict[str, Any]:
        content, trained = content_of(self.file), self.trained
        return {
            "file": self.file and str(self.file),
            "version": version_of(content),
            "draft": first_draft() if content is None else draft_from(content, str(self.file)),
            "tasks": task_lines(),
            "policy": trained and {"name": trained.name, "task": trained.task, "draft": trained.draft},
        }

    def warm_up(self) -> None:
        """Load the kernel and compile for the first draft, while its author looks at it."""
        request = {"draft": self.opening()["draft"], "task": "Walker-v0", "period": 30, "lag": 0}
        with contextlib.suppress(WorldwrightError):
            self.answer("/api/run", json.dumps(request).encode())

    def answer(self, route: str, content: bytes) -> dict[str, Any]:
        if route == "/api/import":
            return {"draft": draft_from(content, "The file"), "isBody": bool(body_in(parse_json(content, "The file")))}
        try:
            request = json.loads(content)
            draft = request["draft"]
            if route == "/api/run":
                task, wave = request["task"], {name: float(request[name]) for name in ("period", "lag")}
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UsageError("This is not a request from the designer's page.") from None
        with self._lock:
            if route == "/api/run":
                if not (2 <= wave["period"] <= 1000 and abs(wave["lag"]) <= 360):
                    raise UsageError("The period must be from 2 to 1,000 steps, and the lag within 360 degrees.")
                return play(world_from(draft), task, self.trained if request.get("policy") and self.trained else wave)
            text, remark = file_of(draft)
            return save(self.file, draft, request) if route == "/api/save" else {"text": text, "remark": remark}


def _in_the_pages_words(message: str) -> str:
    return re.sub(rf"\b({'|'.join(_PALETTE)})\b", lambda name: _PALETTE[name[0]], message)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Designer
    timeout = 30

    def do_GET(self) -> None:
        name = self.path.partition("?")[0].removeprefix("/") or "index.html"
        if not self._is_ours():
            return
        if name == "api/opening":
            self._reply_with(self.server.opening)
        elif name in [file.name for file in _PAGE.iterdir()]:
            self._send(HTTPStatus.OK, (_PAGE / name).read_bytes(), _KINDS[Path(name).suffix])
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_ours():
            return
        if self.path not in ("/api/import", "/api/export", "/api/save", "/api/run"):
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such route.")
        elif self.headers.get_content_type() != "application/json":  # which no other site's form can send
            self._refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send application/json.")
        elif not (length.isdecimal() and len(length) < 12 and int(length) <= LARGEST_REQUEST):
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A request may hold {LARGEST_REQUEST >> 20} MB.")
        else:
            self._reply_with(lambda: self.server.answer(self.path, self.rfile.read(int(length))))

    def _is_ours(self) -> bool:
        """Another site may send requests here, or point a name of its own at this address."""
        host = self.headers.get("Host")
        hosts = [f"{name}:{self.server.server_port}" for name in ("127.0.0.1", "localhost")]
        if not (ours := host in hosts and self.headers.get("Origin") in (None, f"http://{host}")):
            self._refuse(HTTPStatus.FORBIDDEN, f"The designer answers only its own page, at {self.server.url}")
        return ours

    def _reply_with(self, answer: Callable[[], Any]) -> None:
        try:
            self._send(HTTPStatus.OK, json.dumps(answer()).encode())
        except Conflict as conflict:
            self._send(HTTPStatus.CONFLICT, json.dumps({"error": str(conflict), "conflict": conflict.kind}).encode())
        except WorldwrightError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, _in_the_pages_words(str(error)))

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, json.dumps({"error": why}).encode())

    def _send(self, status: HTTPStatus, content: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        headers = _HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(content)}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged, so that the page's address stays visible in the terminal."""
