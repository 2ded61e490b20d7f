import os
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings

from csifb.channels import Channels, Grid, Panel
from csifb.datasets import simulate

# The tests are mostly compilation, which these cut by over half. CI also runs the commands with XLA's defaults.
QUICK_COMPILER = "--xla_backend_optimization_level=0" + " --xla_cpu_use_fusion_emitters=false" * (
    jax.__version_info__ <= (0, 10, 2)
)
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILER)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for the tests and the commands that they start, away from the user's own."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(scope="session")
def reference():
    folder = Path(os.environ.get("CHANLAB_REFERENCE", Path(__file__).parents[2] / "shared"))
    if not (folder / "csi").is_dir():
        pytest.skip("the reference data is not part of the project; set CHANLAB_REFERENCE to its folder")
    return folder


@pytest.fixture(scope="session")
def stored():
    """Small files written by released versions, which must open for ever."""
    return Path(__file__).parent / "stored"


@pytest.fixture(scope="session")
def indoor():
    channels = simulate("indoor", 4000, stream="tests")
    channels.flags.writeable = False
    return channels


@pytest.fixture(scope="session")
def panel_channels():
    """Three plane waves each, on a 4x2x2 panel with two rx antennas."""
    random, shape = np.random.default_rng(1), (600, 3)
    column, row, tone = (
        np.exp(-2j * np.pi * random.uniform(*span, (*shape, 1)) * np.arange(size))
        for size, span in ((4, (-0.4, 0.4)), (2, (0, 0.2)), (24, (0, 0.15)))
    )
    gains = random.normal(size=(*shape, 2, 2, 2)) @ [1, 1j] * np.array([1, 0.6, 0.3])[:, None, None]
    response = np.einsum("nkxp,nkc,nkr,nkf->nxpcrf", gains, column, row, tone).reshape(600, 1, 2, 16, 24)
    return Channels(response.astype(np.complex64), Grid(Panel(4, 2, 2), 2, 24, 6, 180e3))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def refused(capsys):
    """Run a command that must fail, and return its one line."""

    def run(main, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        assert stop.value.code == 1
        (line,) = (line for line in capsys.readouterr().err.splitlines() if "% after" not in line)
        return line

    return run
