"""Listening for browsers, until a signal comes."""

from __future__ import annotations

import logging
import secrets
import signal
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

import waitress

from ..store.history import History
from .access import Access
from .app import create_app

_SHORTEST_TOKEN = 16  # Characters.
_THREADS = 8  # A button may wait for its answer while the other pages refresh.
_LARGEST_REQUEST = 2**16  # Bytes. A button's form is the only thing that a browser sends.
_EVERYWHERE = ("0.0.0.0", "::", "")


def serve(
    state: Path, host: str, port: int, token: str | None, names: Sequence[str], out: TextIO
) -> None:
    """Serve a state folder until SIGINT or SIGTERM comes, and first print its address to `out`.

    Parameters
    ----------
    state : Path
    host : str
    port : int
        With 0, a free one is taken.
    token : str, optional
        By default a new one is drawn.
    names : sequence of str
        Further host names under which browsers may ask.
    out : file
    """
    with History(state):  # It refuses a folder that is no state folder.
        pass
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise ValueError(
            f"Expected ABN_DRIFT_TOKEN to have at least {_SHORTEST_TOKEN} characters, got {len(token)}. "
            "Choose a longer one, or unset it."
        )
    token = token or secrets.token_urlsafe(32)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(
            f"The page cannot be served on {host}:{port}: {error.strerror}. Pass another --host or --port."
        ) from error
    port = listener.getsockname()[1]
    shown_host = socket.gethostname() if host in _EVERYWHERE else host
    app = create_app(state.absolute(), Access(token, [shown_host, *names], port))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A wall's pictures always queue.
    server = waitress.create_server(
        app, sockets=[listener], threads=_THREADS, max_request_body_size=_LARGEST_REQUEST
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    in_url = f"[{shown_host}]" if ":" in shown_host else shown_host
    print(f"http://{in_url}:{port}/?token={quote(token, safe='')}", file=out, flush=True)
    server.run()
