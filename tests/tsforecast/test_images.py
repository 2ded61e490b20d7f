import jax
import numpy as np
import pytest

from tsforecast.images import TRANSFORMS, gadf, mtf, stack_images
from tsforecast.logs.sources import read_logs


def oracle(name):
    from pyts import image  # it compiles for half a minute, which every worker would pay when it collects

    return {
        "rp": image.RecurrencePlot(),
        "gasf": image.GramianAngularField(method="summation"),
        "gadf": image.GramianAngularField(method="difference"),
        "mtf": image.MarkovTransitionField(n_bins=8, strategy="uniform"),
    }[name]


def check(name, windows):
    expected = oracle(name).fit_transform(windows.astype(np.float64))
    np.testing.assert_allclose(jax.jit(jax.vmap(TRANSFORMS[name]))(windows), expected, atol=1e-5)


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("length", [16, 32, 101])
def test_agrees_with_pyts(random, name, length):
    shape = (100, length)
    check(name, random.normal(size=shape).astype(np.float32))
    check(name, random.integers(-100, -100 + random.integers(2, 40, (100, 1)), shape))
    check(name, np.full((2, length), 7.0, np.float32))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_agrees_with_pyts_on_real_windows(real_logs, name):
    for target in ("cqi", "snr", "rsrp"):
        series = np.concatenate([log.column(target) for log in real_logs])
        check(name, np.lib.stride_tricks.sliding_window_view(series[np.isfinite(series)], 32)[::97])


@pytest.fixture(scope="module")
def real_logs(reference):
    return read_logs(reference / "logs/5G-production-dataset.zip").usable


def test_a_bin_that_is_never_left_has_a_zero_row():
    np.testing.assert_array_equal(mtf(np.array([0, 0, 8])), [[0.5, 0.5, 0.5], [0.5, 0.5, 0.5], [0, 0, 0]])


def test_stacking_and_gradients(random):
    window = random.normal(size=8).astype(np.float32)
    stacked = stack_images(window, ("gadf", "rp"), deviation=2.0)
    np.testing.assert_allclose(stacked[..., 0], gadf(window))
    np.testing.assert_allclose(stacked[..., 1], np.abs(window[:, None] - window) / 2)
    assert np.isfinite(jax.jit(jax.grad(lambda values: gadf(values)[0].sum()))(window)).all()


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_window_with_a_missing_reading_has_no_image(name, bad):
    assert np.isnan(jax.jit(TRANSFORMS[name])(np.array([3, 5, bad, 4], "f"))).all()
