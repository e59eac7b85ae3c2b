"""Sphinx's configuration for the manual. From the repository's root:

    sphinx-build --fresh-env --fail-on-warning --conf-dir docs/site . .cache/site

The source folder is the root, so that the relative links of the Markdown files work on the site too.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.config import Config

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))

project = "Yali"
version = re.findall(r'YALI_VERSION_STRING "(.+)"', (ROOT / "runtime/include/yali/version.h").read_text())[0]
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/**.md"]
exclude_patterns = ["bazel-*", ".*"]
smartquotes = False
myst_heading_anchors = 3
highlight_language = "text"

breathe_default_project = "yali"
breathe_show_include = False
breathe_show_define_initializer = True
breathe_show_enumvalue_initializer = True

default_role = "literal"
# The build needs no PyTorch. The process group cannot be imported with only a mock of it, so it is mocked too.
autodoc_mock_imports = ["torch", "yali.torch._process_group"]
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Yali {version}"
html_show_copyright = False
html_copy_source = False
html_search_scorer = str(ROOT / "docs/site/scorer.js")
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]

C_NAME = re.compile(r"\b(yali[A-Z]\w+)\b")


def run_doxygen(app: Sphinx, config: Config) -> None:
    output = Path(app.doctreedir) / "doxygen"
    output.mkdir(parents=True, exist_ok=True)
    environment = {**os.environ, "DOXYGEN_OUTPUT": str(output)}
    subprocess.run(["doxygen", "docs/site/Doxyfile"], cwd=ROOT, env=environment, check=True)
    config.breathe_projects = {"yali": str(output / "xml")}


def add_navigation(_: Sphinx, name: str, source: list[str]) -> None:
    """Makes the sidebar from the README's table of pages. A page that the table lacks fails the build."""
    if name != root_doc:
        return
    table = source[0].partition("\n## Manual\n")[2]
    for section, links in re.findall(r"^\| (\w+) \| (.*\.md\).*) \|$", table, re.MULTILINE):
        pages = "\n".join(re.findall(r"\]\((\S+)\.md\)", links))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {section}\n\n{pages}\n```\n"


def link_c_names(_: Sphinx, document: nodes.document) -> None:
    """Links each name of the C API in running text to its declaration. A name that no header has fails the build."""

    def link(name: str) -> addnodes.pending_xref:
        shown = nodes.literal(text=name)
        return addnodes.pending_xref("", shown, refdomain="cpp", reftype="any", reftarget=name, refwarn=True)

    for text in list(document.findall(nodes.Text)):
        parent = text.parent
        if isinstance(parent, nodes.paragraph) and C_NAME.search(text):
            parts = enumerate(C_NAME.split(text))
            parent.replace(text, [link(part) if index % 2 else nodes.Text(part) for index, part in parts])
        elif C_NAME.fullmatch(text) and type(parent) is nodes.literal and isinstance(parent.parent, nodes.paragraph):
            parent.replace_self(link(str(text)))


def add_index_page(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("config-inited", run_doxygen)
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", link_c_names)
    app.connect("build-finished", add_index_page)
