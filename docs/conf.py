"""The manual as a site: `sphinx-build -W docs build/site`."""

import varsolve

project = "varsolve"
release = varsolve.__version__
extensions = ["myst_parser"]
html_theme = "furo"
myst_heading_anchors = 3
