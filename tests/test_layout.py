"""The design's rules on imports and on what a library may do, and the names that the manual of 0.2 used."""

import ast
import graphlib
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import csifb

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "chanlab_commands": "chanlab_commands",
    "csifb": "csifb",
    "tsforecast": "tsforecast",
    "common": "chanlab_common",
}
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for folder, package in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}
RELEASED = """
chanlab_common.batches:shuffled_batches chanlab_common.devices:join_cluster chanlab_common.memory:keep_freed_memory
chanlab_common.optimizers:adam,warmup_then_decay chanlab_common.training:fit,train_step
csifb.channel_files:read_channels csifb.codec:Codec csifb.cost2100:draw_channel csifb.datasets:simulate,simulated_splits
csifb.domains:normalise,to_angle_delay,to_spatial_frequency csifb.evaluation:evaluate,Score
csifb.figures:reconstructions csifb.link:awgn
csifb.methods:Fitted,Job csifb.metrics:cosine_similarity,nmse,nmse_db,relative_error
csifb.paths.codec:bit_codec,real_codec csifb.paths.pursuit:fit_paths csifb.prvnet.network:decode,encode
csifb.prvnet.objective:annealed_beta,kl_divergence,objective,sample csifb.prvnet.start:init_model
csifb.prvnet.store:load_model,prvnet_codec csifb.prvnet.training:prvnet_loss
tsforecast.logs.log:make_rows tsforecast.store:load_model tsforecast.streaming:init,step
"""


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (
                name if (name := f"{node.module}.{alias.name}") in MODULES else node.module for alias in node.names
            )


def test_imports_run_one_way_with_no_circle():
    graph = {name: set(imports(tree)) & MODULES.keys() for name, tree in MODULES.items()}
    graphlib.TopologicalSorter(graph).prepare()
    crossings = {(name.split(".")[0], used.split(".")[0]) for name, uses in graph.items() for used in uses}
    assert all(upper in (lower, "chanlab_commands") or lower == "chanlab_common" for upper, lower in crossings)


def test_the_libraries_print_nothing_and_name_no_flag():
    for name, tree in MODULES.items():
        if not name.startswith("chanlab_commands"):
            nodes = list(ast.walk(tree))
            assert not {used.split(".")[0] for used in imports(tree)} & {"rich", "tyro"}, name
            assert not any(isinstance(node, ast.Name) and node.id == "print" for node in nodes), name
            texts = " ".join(
                node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
            )
            assert not re.findall(r"(?<![\w-])--[a-z][\w-]+", texts), name


@pytest.mark.parametrize("entry", RELEASED.split())
def test_released_names_are_at_home_where_the_manual_showed_them(entry):
    module, names = entry.split(":")
    assert {resolve_name(f"{module}:{name}").__module__ for name in names.split(",")} == {module}


def test_every_package_is_installed_and_every_root_name_is_on_the_api_page():
    packages = {name for name in MODULES if any(other.startswith(f"{name}.") for other in MODULES)}
    assert packages <= set(re.findall(r'"([\w.]+)"', (ROOT / "pyproject.toml").read_text()))
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert all(getattr(csifb, name) and f"`{name}" in page for name in csifb.__all__)
