"""The web server: on the loopback address only, under a secret path, in a background thread."""

import asyncio
import html
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import panel as pn
from tornado.web import RedirectHandler, RequestHandler

from fastlex.errors import FastlexError, Option
from fastlex.explorer import widgets
from fastlex.explorer.result_session import ResultSession
from fastlex.explorer.result_view import ResultView
from fastlex.explorer.session import StudySession
from fastlex.explorer.study_view import StudyView
from fastlex.explorer.tasks import format_error

ADDRESS = "127.0.0.1"
POLL_MILLISECONDS = 50
NOTEBOOK_HEIGHT = 900  # pixels


class _NotFoundHandler(RequestHandler):
    def get(self) -> None:
        self.set_status(404)
        self.finish("Open the complete address that fastlex printed, including its path.")


def _find_free_port() -> int:
    with socket.create_server((ADDRESS, 0)) as probe:
        return probe.getsockname()[1]


async def _close_connections(server: Any) -> None:
    """Close the open pages' WebSockets. Bokeh logs a traceback for each that outlives its stop."""
    server.unlisten()
    connections = server._tornado._clients
    for connection in list(connections):
        if connection._socket.ws_connection is not None:
            connection._socket.ws_connection.stream.close()
    for _ in range(100):
        if connections:
            await asyncio.sleep(0.01)


class ExplorerServer:
    """The running server of `explore`. As a context manager, it stops at the end of the block.

    Attributes
    ----------
    url : str
        The page's address. Its path is a random token, which other users and sites cannot guess.
    """

    def __init__(
        self, create_session: Callable[[], StudySession | ResultSession], title: str, port: int
    ) -> None:
        self._create_session, self._title = create_session, title
        self._port, self._prefix = port or _find_free_port(), f"/{secrets.token_hex(12)}"
        self.url = f"http://{ADDRESS}:{self._port}{self._prefix}/"
        self._views: set[StudyView | ResultView] = set()
        self._stop_request: Future[None] = Future()
        self._stop_lock = threading.Lock()
        startup: Future[None] = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(startup)], daemon=True
        )
        self._thread.start()
        try:
            startup.result()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise FastlexError(
                t"Cannot listen on port {self._port}: {cause}. Set another {Option('port')}."
            ) from None

    def _create_page(self) -> Any:
        """Build the page of one browser tab, which has its own state."""
        try:
            session = self._create_session()
        except FastlexError as error:
            message = widgets.ErrorMessage()
            message.show_text(format_error(error))
            return message.pane
        view = (
            StudyView(session, self._title)
            if isinstance(session, StudySession)
            else ResultView(session, self._title)
        )

        def close_view(_context: object) -> None:
            view.cancel_tasks()
            self._views.discard(view)

        self._views.add(view)
        pn.state.on_session_destroyed(close_view)
        pn.state.add_periodic_callback(view.refresh, POLL_MILLISECONDS)
        return view.layout

    async def _serve(self, startup: Future[None]) -> None:
        try:
            server = pn.io.server.get_server(
                {"/": lambda: self._create_page()},
                port=self._port,
                address=ADDRESS,
                prefix=self._prefix,
                websocket_origin=[f"{host}:{self._port}" for host in (ADDRESS, "localhost")],
                title=f"fastlex: {self._title}",
                location=False,
                compress=False,
                websocket_nodelay=True,
                extra_patterns=[("/favicon.ico", RedirectHandler, {"url": "/favicon.ico"})],
                default_handler_class=_NotFoundHandler,
            )
            server.start()
        except Exception as error:
            startup.set_exception(error)
            return
        startup.set_result(None)
        await asyncio.wrap_future(self._stop_request)
        await _close_connections(server)
        await server.stop_async()
        for view in list(self._views):
            view.cancel_tasks()

    def open_browser(self) -> None:
        """Open the page in the default web browser."""
        # A text-mode browser blocks until it exits.
        threading.Thread(target=webbrowser.open, args=[self.url], daemon=True).start()

    def wait(self) -> None:
        """Block until Ctrl-C or `stop`. A script must call this, or the server ends with it."""
        try:
            while self._thread.is_alive():
                self._thread.join(0.5)  # on Windows, an unlimited join ignores Ctrl-C
        except KeyboardInterrupt:
            self.stop()

    def stop(self) -> None:
        """Cancel all runs, and close the port."""
        with self._stop_lock:
            if not self._stop_request.done():
                self._stop_request.set_result(None)
        self._thread.join()

    def __enter__(self) -> ExplorerServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<ExplorerServer {self.url if self._thread.is_alive() else 'stopped'}>"

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        return (
            f'<a href="{url}" target="_blank">Open in a new tab</a>'
            f'<iframe src="{url}" width="100%" height="{NOTEBOOK_HEIGHT}" '
            'style="border: 0; background: white"></iframe>'
        )
