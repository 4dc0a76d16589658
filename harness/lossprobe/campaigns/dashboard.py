"""A read-only web view of a store."""

from pathlib import Path

from flask import Flask, Response, abort, request

from lossprobe.campaigns.store import NoStore, Reader
from lossprobe.errors import LossprobeError
from lossprobe_reports import html, json
from lossprobe_reports.json import as_text


def create_app(folder: Path, host: str) -> Flask:
    store, app = Reader(folder), Flask(__name__, static_folder=None)
    # Any other name could be a stranger's page that has pointed its own domain at this address.
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1", host]

    @app.get("/")
    def dashboard() -> str:
        return html.render_dashboard(store.overview())

    @app.get("/findings/<int:number>")
    def finding(number: int) -> str:
        found = [finding for finding in store.overview().findings if finding.number == number]
        return html.render_finding(found[0]) if found else abort(404)

    @app.get("/live.js")
    def script() -> Response:
        return Response(html.live_script(), mimetype="text/javascript")

    @app.get("/report")
    def report() -> str:
        return html.render(store.run())

    @app.get("/result.json")
    def result() -> Response:
        return Response(json.render(store.run()), mimetype="application/json")

    @app.errorhandler(LossprobeError)
    def unreadable(error: LossprobeError) -> Response:
        if request.path == "/":
            # Not an error status: the page stays, and asks again until there is a store to show.
            return Response(html.render_waiting(str(error), isinstance(error, NoStore)))
        return Response(as_text(str(error)), 503, mimetype="text/plain")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["X-Frame-Options"] = "DENY"
        response.headers["Cache-Control"] = "no-store"
        return response

    return app
