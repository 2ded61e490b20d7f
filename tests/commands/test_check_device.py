import jax
import numpy as np
import pytest

from chanlab_commands import device_checks
from chanlab_commands.check_device import main
from chanlab_commands.device_checks import Check, Measured, report
from chanlab_common.errors import InputError
from csifb.cost2100 import draw_channel
from csifb.prvnet.objective import objective
from csifb.prvnet.store import load_model


def products(program):
    for equation in program.eqns:
        if equation.primitive.name == "dot_general":
            yield equation
        for inner in jax.tree.leaves(list(equation.params.values())):
            yield from products(inner) if hasattr(inner, "eqns") else ()


def test_no_product_of_a_draw_or_a_reconstruction_is_left_to_a_gpus_reduced_precision(stored):
    model = load_model(stored / "prvnet-1")

    def everything(key, model):
        channel = draw_channel(key, "indoor")
        return jax.grad(lambda model: objective(model, key, channel[None], 0.3, 30)[0])(model)

    found = list(products(jax.make_jaxpr(everything)(jax.random.key(0), model)))
    reduced = [each for each in found if each.params["precision"] != (jax.lax.Precision.HIGHEST,) * 2]
    assert len(found) > 30 and not reduced


@pytest.mark.parametrize("figure", [-29.0, np.nan])
def test_a_device_that_differs_fails_the_check(figure):
    cpu = {"fit": Measured(-30.0, 1, 1, 0.3)}
    report({"fit": Measured(-29.9, 1, 1, 0.3)}, cpu)
    with pytest.raises(InputError, match="disagree on fit"):
        report({"fit": Measured(figure, 1, 1, 0.3)}, cpu)


def test_on_a_cpu_the_command_claims_no_comparison(monkeypatch, capsys):
    monkeypatch.setattr(device_checks, "checks", lambda samples, seed: {"fit": Check(lambda: -30.0, 0.3)})
    main([])
    assert "nothing was compared" in capsys.readouterr().out
