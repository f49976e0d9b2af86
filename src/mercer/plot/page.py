"""One HTML file that needs no other. It has no script, and every text in it is escaped."""

import base64
import io
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from mercer.plot.canvas import SIZE, canvas

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white; margin: 0 auto;
  max-width: 60rem; padding: 0.5rem 1rem 2rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
h2 { font-size: 1.2rem; margin-top: 2rem }
.verdict { list-style: none; padding: 0 }
.verdict li { border-left: 5px solid #2a7d4f; background: #f1f7f3; margin: 0.4rem 0;
  padding: 0.4rem 0.7rem }
.verdict .doubt { border-color: #c4620a; background: #fdf3e7 }
table { border-collapse: collapse; width: 100%; max-width: 40rem }
th, td { text-align: left; padding: 0.3rem 0.4rem; border-bottom: 1px solid #dde1e6;
  min-width: 4.2rem }
.figures { display: grid; gap: 1.5rem; margin: 1.5rem 0;
  grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)) }
figure { margin: 0 }
img { width: 100% }
figcaption { color: #4c5666; font-size: 0.9rem }
"""


class Page:
    def __init__(self, title: str) -> None:
        self.title, self.parts = title, [_tag("h1", title)]

    def heading(self, text: str) -> None:
        self.parts.append(_tag("h2", text))

    def paragraph(self, text: str) -> None:
        self.parts.append(_tag("p", text))

    def verdict(self, findings: Sequence[tuple[bool, str]]) -> None:
        """Each finding, and whether it is a good one."""
        items = (
            _tag("li", text) if good else _tag("li", f"Caution: {text}", ' class="doubt"')
            for good, text in findings
        )
        self.parts.append(f'<ul class="verdict">{"".join(items)}</ul>')

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        lines = ["".join(_tag("th", cell) for cell in header)]
        lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
        self.parts.append(f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>")

    def figures(self, drawings: Sequence[tuple[Callable[[Any], None], str]]) -> None:
        """Each is drawn by its function on new axes, over its caption."""
        self.parts.append('<div class="figures">')
        for draw, caption in drawings:
            figure, svg = Figure(SIZE, layout="constrained"), io.BytesIO()
            with canvas(figure):
                draw(figure.subplots())
                figure.savefig(svg, format="svg", metadata={"Date": None})
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
            image = f'<img alt="{escape(caption.partition(".")[0])}" src="{source}">'
            self.parts.append(f"<figure>{image}{_tag('figcaption', caption)}</figure>")
        self.parts.append("</div>")

    def html(self) -> str:
        head = [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"{_tag('title', self.title)}<style>{STYLE}</style></head><body>",
        ]
        return "\n".join([*head, *self.parts, "</body></html>\n"])


def _tag(name: str, content: Any, attributes: str = "") -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(content))
    return f"<{name}{attributes}>{escape(text)}</{name}>"
