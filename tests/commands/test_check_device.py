import jax
import numpy as np
import pytest

from chanlab_commands.check_device import main
from chanlab_commands.device_checks import BITS, Trials, exchanges
from chanlab_commands.device_comparison import Measured, Plan, misread, report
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


@pytest.mark.parametrize(("figure", "apart"), [(-29.9, []), (-29.0, ["prvnet"]), (np.nan, ["prvnet"])])
def test_a_device_that_differs_fails_the_check(figure, apart):
    assert report(Plan(64, 0), {"prvnet": Measured(figure, 1, 1)}, {"prvnet": Measured(-30.0, 1, 1)}) == apart


def test_one_symbol_that_another_device_reads_otherwise_is_counted(random):
    plan, reports = Plan(64, 0), random.integers(2, size=(3, 2, BITS))
    symbols = exchanges(Trials(64, 0))["beams"].read(reports)
    assert misread(plan, {"beams": (reports, symbols)}) == {"beams": 0}
    symbols[1, -1] += 1
    assert misread(plan, {"beams": (reports, symbols)}) == {"beams": 1}


def test_on_a_cpu_the_command_claims_no_comparison(capsys, refused):
    main(["--only", "etype2", "--samples", "64"])
    assert ("nothing was compared" if jax.default_backend() == "cpu" else "agrees") in capsys.readouterr().out
    assert "--only takes paths-reals" in refused(main, "--only", "magic")
