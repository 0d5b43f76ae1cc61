"""Links from our own Prefect server's pages to reports, since a web page cannot link to a file.

A folder of reports is served under a token that takes the server's password to work out. So only
those who can read the runs, which hold the links, can read the reports.
"""

import hmac
import os
from pathlib import Path
from typing import Any

# Set by `serve` for its runs: the folder in which each token's file names a folder of reports.
FOLDER_VARIABLE = "FFTREE_REPORT_LINKS"
_ROUTE = "/reports"
# Evidently's page runs scripts, and Prefect's UI keeps the password in this origin's storage.
_HEADERS = {
    "Content-Security-Policy": "sandbox allow-scripts allow-downloads",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def links_folder(home: Path) -> Path:
    return home / "reports"


def served_link(page: Path) -> str | None:
    """The address of a page in a report's folder. None unless our own server is serving."""
    if FOLDER_VARIABLE not in os.environ:
        return None
    links, reports = Path(os.environ[FOLDER_VARIABLE]), bytes(page.parent.parent)
    token = hmac.digest(os.environ["PREFECT_API_AUTH_STRING"].encode(), reports, "sha256").hex()
    if not (links / token).exists():
        links.mkdir(exist_ok=True)
        (links / token).write_bytes(reports)
    server = os.environ["PREFECT_API_URL"].removesuffix("/api")
    return f"{server}{_ROUTE}/{token}/{page.parent.name}/{page.name}"


def add_route(app: Any, home: Path) -> None:
    """Ahead of Prefect's UI, which answers for every other path."""
    from starlette.exceptions import HTTPException
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route
    from starlette.staticfiles import StaticFiles

    async def report(request: Request) -> Response:
        known = {link.name: link for link in links_folder(home).glob("*")}
        if (link := known.get(request.path_params["token"])) is None:
            raise HTTPException(404)
        files = StaticFiles(directory=os.fsdecode(link.read_bytes()), check_dir=False)
        response = await files.get_response(request.path_params["path"], request.scope)
        response.headers.update(_HEADERS)
        return response

    app.router.routes.insert(0, Route(_ROUTE + "/{token}/{path:path}", report))
