"""The tutorial's commands print what it says. Its Python runs as a doctest."""

import re
import shutil
from pathlib import Path

from varsolve.cli import main

DOCS = Path(__file__).parents[1] / "docs"


def test_each_command_prints_the_lines_after_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("docs").mkdir()
    shutil.copy(DOCS / "penguins.csv", "docs")
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    source = re.findall(r'BIRDS="(.*)"', page)[0]
    steps = re.findall(r"^varsolve (.*)\n```\n(?:\n```text\n([^`]*))?", page, re.MULTILINE)
    assert len(steps) == 4
    for command, shown in steps:
        assert main(command.replace("$BIRDS", source).split()) == 0
        assert set(shown.splitlines()) <= set(capsys.readouterr().out.splitlines())
