"""Pages from templates, in which everything is escaped; files to download; and errors in words."""

import itertools
import logging
import re
import secrets
from datetime import UTC, datetime
from urllib.parse import quote

import jinja2
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape

from ecoaccel.collector.index.indexing import summary_in
from ecoaccel.collector.index.labels import labels_of
from ecoaccel.collector.refusal import Refused, Unavailable
from ecoaccel.collector.store.tables import seconds_now
from ecoaccel.collector.web import charts
from ecoaccel.collector.web.actions import in_form_words
from ecoaccel.record import wording


def _when(seconds: int | None) -> str:
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def _table(rows: Markup, *headings: str, empty: str = "") -> Markup:
    """Each cell carries its heading, so that a phone can show a row as a list."""
    if not rows.strip():
        return Markup('<p class="muted">{}</p>').format(empty) if empty else Markup()
    labels = itertools.cycle([f'<td data-label="{escape(heading)}"' for heading in headings])
    head = Markup().join(
        Markup('<th scope="col">{}</th>').format(each) if each else Markup("<td></td>") for each in headings
    )
    body = Markup(re.sub("<td", lambda _: next(labels), str(rows)))
    return Markup('<table class="list"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>').format(head, body)


def _qr_path(modules: list[list[bool]]) -> str:
    return "".join(f"M{x} {y}h1v1h-1z" for y, row in enumerate(modules) for x, is_dark in enumerate(row) if is_dark)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"when": _when, "table": _table, "reading": wording.reading_text, "number": "{:,.0f}".format}
_templates.globals |= {"in_form_words": in_form_words, "qr_path": _qr_path}
_templates.globals |= {"charts": charts, "wording": wording, "summary_in": summary_in, "now": seconds_now}
_templates.globals["labels_of"] = labels_of
_templates.globals["once"] = lambda: secrets.token_hex(16)
# Absent values print as nothing.
_templates.finalize = lambda value: "" if value is None else value


def render(template: str, status: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(
        _templates.get_template(f"{template}.html").render({"request": None, "problem": None} | values), status
    )


def go_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


def attachment(name: str) -> dict[str, str]:
    """The header that has a browser save a file under this name, in any script."""
    name = re.sub(r'[\s/\\:*?"<>|%]+', "-", name)
    plain = re.sub(r"[^A-Za-z0-9._]+", "-", name)
    whole = f"; filename*=UTF-8''{quote(name, safe='')}" if plain != name else ""
    return {"Content-Disposition": f'attachment; filename="{plain}"{whole}'}


def status_and_words(error: Exception) -> tuple[int, str]:
    if isinstance(error, Unavailable | OSError):
        logging.getLogger("uvicorn.error").error("%s", error)
        return 503, "The collector's storage is full, damaged or out of reach. Its log says which. Try again."
    return error.status if isinstance(error, Refused) else 400, str(error)
