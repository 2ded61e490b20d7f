import re
from pathlib import Path

import numpy as np

import csifb

ROOT = Path(__file__).parents[1]


def first_example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_readmes_example_runs(capsys):
    exec(first_example("README.md"), {})
    assert {"sgcs", "forecast"} <= set(capsys.readouterr().out.split())


def test_the_manuals_own_method_runs_on_a_panel(tmp_path, panel_channels):
    (tmp_path / "strongest.py").write_text(first_example("docs/own-method.md"))
    codec = csifb.train(str(tmp_path / "strongest.py"), panel_channels, ratio="1/4", rank=1)
    assert np.all(csifb.evaluate(codec, panel_channels[:32])["sgcs"] > 0.7)


def test_every_link_to_a_file_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r'(?:\]\(|src=")([\w./-]+\.\w+)[#)"]', page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
