"""Damaged forecasters are refused as they load."""

import json

import numpy as np
import pytest

import tsforecast
from chanlab_common.errors import InputError
from tsforecast.logs.schema import STANDARD
from tsforecast.store import SHIPPED

FIELDS = STANDARD.to_json()


def load_changed(source, folder, description, arrays):
    members = dict(np.load(source / "model.npz"))
    header = json.loads(str(members["header"]))
    header["description"] |= description
    members |= arrays | {"header": json.dumps(header)}
    np.savez(folder / "model.npz", **{name: value for name, value in members.items() if value is not None})
    return tsforecast.load(folder)


@pytest.mark.parametrize(
    ("description", "arrays", "cause"),
    [
        ({"horizons": ["500ms"]}, {}, "its horizons"),
        ({"horizons": 1}, {}, "its lists"),
        ({"target": "elapsed"}, {}, "its target"),
        ({"unseen": ["cqi"]}, {}, "its unseen fields"),
        ({"general": "no"}, {}, "its flags"),
        ({"schema": [FIELDS[0] | {"low": 99}, *FIELDS[1:]]}, {}, "field 'cqi'"),
        ({"schema": [FIELDS[0] | {"high": "x"}, *FIELDS[1:]]}, {}, "field 'cqi'"),
        ({}, {"blend/share": np.float32([-3])}, "smoothing"),
        ({}, {"blend/rate": np.complex64([1])}, "do not fit"),
        ({}, {"blend/rate": np.ones(1, ">f4")}, "not a readable forecaster"),
    ],
)
def test_a_damaged_model(tmp_path, description, arrays, cause):
    with pytest.raises(InputError, match=cause):
        load_changed(SHIPPED, tmp_path, description, arrays)


@pytest.mark.parametrize(
    ("description", "arrays", "cause"),
    [
        ({"horizon": "2s"}, {}, "no such target or horizon"),
        ({"target": "speed"}, {}, "no such target or horizon"),
        ({}, {"calibration/trust": None}, "do not fit"),
        ({}, {"calibration/prior": np.ones(77, "f")}, "do not fit"),
        ({}, {"calibration/unit": np.float32(-1)}, "calibration"),
    ],
)
def test_a_damaged_model_of_release_0_2(stored, tmp_path, description, arrays, cause):
    with pytest.raises(InputError, match=cause):
        load_changed(stored / "forecaster-0.2-cqi", tmp_path, description, arrays)
