import sys

import numpy as np
import pytest

import csifb
from chanlab_common.errors import InputError, MissingExtra
from csifb.channels import Panel
from csifb.channels.tr38901 import simulate_nr


@pytest.fixture(scope="module")
def sionna():
    return pytest.importorskip("sionna.phy")


def correlations(response):
    """Each sample's correlation between neighbouring rx antennas, polarisations, columns, rows and subcarriers."""
    split = response.reshape(-1, 4, 2, 8, 2, 52)
    pairs = ((np.delete(split, 0, axis), np.delete(split, -1, axis)) for axis in range(1, 6))
    found = np.stack([np.mean(later * earlier.conj(), axis=(1, 2, 3, 4, 5)) for later, earlier in pairs], axis=1)
    return np.hstack([np.abs(found), found.imag])


def test_the_defaults_are_the_set_up_of_the_reference_channels(sionna, reference):
    ours = correlations(simulate_nr("uma", 192).values)
    theirs = correlations(np.load(reference / "csi" / "reference_uma.npz")["response"])
    error = np.sqrt(sum(part.var(axis=0) / len(part) for part in (ours, theirs)))
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 3.5 * error).all()


@pytest.mark.parametrize(("scenario", "panel", "rx"), [("umi", Panel(3, 2, 1), 1), ("cdl-d", Panel(2, 1, 2), 2)])
def test_a_seed_fixes_the_channels_whatever_the_count_and_noise(sionna, scenario, panel, rx):
    options = {"panel": panel, "rx": rx, "snapshots": 2}
    before = sionna.config.torch_rng("cpu").get_state()
    clean = simulate_nr(scenario, 66, 5, **options).values
    assert clean.shape == (66, 2, rx, panel.ports, 52) and len(np.unique(clean[:, 0, 0, 0, 0])) == 66
    np.testing.assert_allclose(np.mean(np.abs(clean) ** 2, axis=(1, 2, 3, 4)), 1, rtol=1e-4)
    noisy = simulate_nr(scenario, 20, 5, estimation_snr_db=20, **options).values
    assert np.mean(np.abs(noisy - clean[:20]) ** 2) == pytest.approx(0.01, rel=0.05)
    assert not np.allclose(simulate_nr(scenario, 1, 6, **options).values, clean[:1])
    assert sionna.config.torch_rng("cpu").get_state().equal(before)


def test_the_channel_ages_as_its_doppler_spread_says(sionna):
    response = simulate_nr("uma", 64, panel=Panel(2), rx=2, snapshots=2, speed_kmh=10).values
    # Scattering from all round gives J0(2 pi f T), which is 0.69 at 37 Hz and 5 ms.
    assert np.mean(response[:, 1] * response[:, 0].conj()).real == pytest.approx(0.69, abs=0.12)


@pytest.mark.parametrize(
    "option",
    [{"samples": 0}, {"scenario": "rma"}, {"speed_kmh": -1}, {"carrier_hz": 4}, {"snapshots": 10**6}, {"seed": -1}],
)
def test_bad_arguments_are_named(option):
    with pytest.raises(InputError, match=f"`{next(iter(option))}`"):
        simulate_nr(**{"scenario": "uma", "samples": 1} | option)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtra, match=r"chanlab\[sionna\]"):
        simulate_nr("uma", 1)


def test_sionnas_own_array_comes_in_with_the_manuals_axes(sionna):
    channel, arrays = sionna.channel, sionna.channel.tr38901
    station, phone = arrays.PanelArray(2, 8, "dual", "cross", "38.901", 4e9), arrays.Antenna("dual", "VH", "omni", 4e9)
    paths = arrays.CDL("D", 100e-9, 4e9, phone, station)(8, 3, 200)
    array = channel.cir_to_ofdm_channel(channel.subcarrier_frequencies(52, 180e3), *paths).cpu().numpy()
    channels = csifb.as_channels(array, axes="sample,_,rx,_,tx,time,subcarrier", panel="8x2x2")
    assert channels.shape == (8, 3, 2, 32, 52) and np.array_equal(channels.values[1, 2], array[1, 0, :, 0, :, 2])
