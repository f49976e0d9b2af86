"""Sphinx's settings. `make docs` builds the manual."""

import re
import runpy
from importlib.metadata import version as installed
from pathlib import Path

project, version = "mercer", installed("mercer")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme, html_title, html_show_copyright = "furo", f"mercer {version}", False
html_static_path, html_css_files = ["static"], ["wide.css"]
myst_heading_anchors = 3
napoleon_custom_sections = ["After fitting"]
default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "Kernel,tuple"}

runpy.run_path(Path(__file__).with_name("gallery.py"))["write"]()


def setup(app):
    app.connect("autodoc-skip-member", _skip)
    app.connect("autodoc-process-docstring", _plain, priority=100)


def _skip(app, kind, name, member, skip, options):
    """scikit-learn documents its own methods."""
    inherited = (getattr(member, "__module__", None) or "").startswith("sklearn")
    return name.endswith("_request") or inherited or None


def _plain(app, kind, name, member, options, lines):
    """Docstrings are plain text: |f| is a norm, and an attribute's line is "names : meaning"."""
    section = ""
    for index, line in enumerate(lines):
        if line.startswith("---"):
            section = lines[index - 1]
        elif section != "Examples":
            lines[index] = re.sub(r"`.*?`|([|*]|_\b)", lambda m: "\\" * bool(m[1]) + m[0], line)
    if "Attributes" in lines:
        start = lines.index("Attributes")
        stop = lines.index("", start) if "" in lines[start:] else len(lines)
        entries = []
        for line in lines[start + 2 : stop]:
            if line.startswith(" "):
                entries[-1] += " " + line.strip()
            else:
                entries.append("- " + line.replace(" :", ":", 1))
        lines[start:stop] = ["After fitting", "-------------", *entries]
