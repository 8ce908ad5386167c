import contextlib
import os
import shutil
import threading
from datetime import date

import httpx2
import pytest
import uvicorn

from deciban import Index, web

UNSAFE_TEXT = """<img src=x onerror="alert()"><script>alert('run')</script></textarea>&amp; <b>"""
PAPERS = [
    {"id": "a", "title": "Panel flutter", "text": "Thin panels flutter at supersonic speed.", "year": 1962},
    {"id": "b", "title": "Wing flutter", "text": "Flutter of swept wings with heavy ailerons.", "year": 1958},
    {"id": "c", "title": "Heated skins", "text": "Thin skins buckle at supersonic speed.", "year": 1962},
    {"id": "d", "title": "Tail flutter", "text": "A rudder may flutter when its cable is slack.", "year": 1958},
    {"id": "e/../f g?#%", "title": "=cmd()", "text": "🛩🛩 gliders soar", "year": 1962},
    {
        "id": UNSAFE_TEXT,
        "title": UNSAFE_TEXT,
        "text": f"mischief {UNSAFE_TEXT}",
        "year": 1958,
        UNSAFE_TEXT: UNSAFE_TEXT,
        "tag": UNSAFE_TEXT,
    },
    {"id": "odd", "text": "oddity \ud83d", "odd": [float("nan"), b"\xff", date(1962, 3, 1), 10**30, {None: 1}]},
    *({"id": f"n{n}", "title": f"Note {n}", "text": f"Rivets in lot {n}.", "tag": UNSAFE_TEXT} for n in range(25)),
]


@pytest.fixture
def markup():
    return UNSAFE_TEXT


@pytest.fixture
def index(tmp_path):
    return Index.build(tmp_path / "papers.idx", PAPERS)[0]


@pytest.fixture
def serve():
    """A function that starts a server on loopback, and returns a client for it."""

    def start_server(index, **options):
        listener = stack.enter_context(web.create_listener("127.0.0.1", 0, has_token=False))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(web.create_app(index, **options), log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        # The first request may have to compile. Loading certificates would take longer than most tests.
        return stack.enter_context(httpx2.Client(base_url=url, timeout=300, trust_env=False, verify=False))

    with contextlib.ExitStack() as stack:
        yield start_server


@pytest.fixture
def client(serve, index):
    return serve(index)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("DECIBAN_NEEDS_CHROMIUM") else pytest.skip)("there is no chromium on the PATH")
    offline_flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[*offline_flags, "--disable-sync", "--no-first-run"]
        )
