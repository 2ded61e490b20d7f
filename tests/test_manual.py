"""The manual's examples, run straight from its Markdown, and its links."""

import re
import shlex
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

import csifb

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "conformance/README.md"]
GUIDES = ["reproduce", "own-method", "own-channels", "forecasting"]
COMMANDS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FIGURE = re.compile(r"-?\d+\.(\d+)")


def examples(guide):
    """The (language, code) blocks of each section that ends with their output, and that output."""
    for section in re.split(r"^##+ ", (ROOT / f"docs/{guide}.md").read_text(encoding="utf-8"), flags=re.MULTILINE):
        blocks = BLOCK.findall(section)
        if blocks and blocks[-1][0] == "text":
            yield blocks[:-1], blocks[-1][1]


def agrees(shown, printed):
    """Words and counts must be the same, and each figure within 2 %, or two units of its last digit."""
    return FIGURE.sub("#", shown).split() == FIGURE.sub("#", printed).split() and all(
        float(real[0]) == pytest.approx(float(figure[0]), rel=0.02, abs=2 * 10.0 ** -len(figure[1]))
        for figure, real in zip(FIGURE.finditer(shown), FIGURE.finditer(printed), strict=True)
    )


def test_an_outdated_figure_count_or_word_is_noticed():
    shown = "Type II: 62 bits, SGCS 0.722"
    assert agrees(shown, " Type II:  62 bits, SGCS 0.725")
    assert not any(agrees(shown, shown.replace(*change)) for change in [("722", "750"), ("62", "63"), ("II", "I")])


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_shows_what_its_examples_print(guide, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    found, names = list(examples(guide)), {}
    assert found
    for blocks, output in found:
        for language, code in blocks:
            if language == "python":
                exec(code, names)
            else:
                for command, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                    resolve_name(COMMANDS[command])(arguments)
        printed = capsys.readouterr().out
        later_lines = iter(printed.splitlines())
        for shown in output.splitlines():
            if shown.strip() not in ("", "..."):
                assert any(agrees(shown, line) for line in later_lines), f"{shown!r} is not in:\n{printed}"


def test_the_manuals_own_method_does_as_well_as_pca_in_bits(tmp_path, panel_channels):
    blocks = BLOCK.findall((ROOT / "docs/own-method.md").read_text(encoding="utf-8"))
    (tmp_path / "subspace.py").write_text(next(code for _, code in blocks if code.startswith("# subspace.py")))
    own, pca = (
        csifb.evaluate(csifb.train(method, panel_channels[32:], bits=111), panel_channels[:32])["sgcs"][0]
        for method in (str(tmp_path / "subspace.py"), "pca")
    )
    assert own > 0.7
    assert own == pytest.approx(pca, abs=0.005)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]', prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
