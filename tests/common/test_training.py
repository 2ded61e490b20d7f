import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from chanlab_common.batches import map_blocks, map_chunks, shuffled_indices, steps_per_epoch
from chanlab_common.errors import InputError
from chanlab_common.optimizers import adam
from chanlab_common.storage.checkpoints import Checkpoints, kept_steps, variables_at
from chanlab_common.training import Diverged, TrainState, fit, init_state, train_step

INPUTS = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
TARGETS = INPUTS @ np.array([1, -2, 3], np.float32) + INPUTS[:, 0] ** 2
OPTIMIZER = adam(0.05)


def noisy_loss(variables, batch, key, step):
    error = batch[0] @ variables["params"] - batch[1] + 0.01 * jax.random.normal(key)
    return jnp.mean(error**2)


def run(steps=40, optimizer=OPTIMIZER, every=10, **options):
    start = {"params": jnp.zeros(3)}
    return fit(
        noisy_loss,
        optimizer,
        start,
        lambda step: (INPUTS, TARGETS),
        jax.random.key(0),
        steps,
        every=every,
        **options,
    )


def test_reaches_the_least_squares_solution():
    np.testing.assert_allclose(run(400).last["params"], np.linalg.lstsq(INPUTS, TARGETS)[0], atol=0.02)


def test_an_interrupted_run_ends_where_a_whole_one_does(tmp_path):
    def interrupt(done, total):
        if done == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(checkpoints=Checkpoints(tmp_path, keep=(5,)), progress=interrupt)
    seen = []
    resumed = run(checkpoints=Checkpoints(tmp_path, keep=(5,)), progress=lambda done, total: seen.append(done))
    assert seen[0] == 21
    np.testing.assert_array_equal(resumed.last["params"], run().last["params"])
    assert [record["step"] for record in resumed.history] == [5, 10, 20, 30, 40]
    assert sorted(int(path.name) for path in tmp_path.iterdir()) == [5, 30, 40]


def test_the_variables_of_a_kept_step_load_by_name(tmp_path):
    run(20, checkpoints=Checkpoints(tmp_path, keep=(5,)))
    assert kept_steps(tmp_path) == [5, 10, 20]
    np.testing.assert_array_equal(variables_at(tmp_path, 5)["params"], run(5).last["params"])
    with pytest.raises(InputError, match="it has 5, 10, 20"):
        variables_at(tmp_path, 7)
    with pytest.raises(InputError, match="another network's or optimiser's"):
        run(optimizer=optax.sgd(0.1, 0.9), checkpoints=Checkpoints(tmp_path))


def test_a_checkpoint_restores_at_another_precision(tmp_path):
    def state(dtype):
        return TrainState(np.int32(3), {"params": np.ones(2, dtype)}, ())

    Checkpoints(tmp_path).save(state("f8"), {}, [])
    assert Checkpoints(tmp_path).restore(state("f4"), {})[0].variables["params"].dtype == "f4"


@pytest.mark.parametrize("wrap", [lambda metrics: metrics, lambda metrics: (metrics, {})])
def test_a_loss_may_return_metrics(wrap):
    def loss(variables, batch, key, step):
        return variables["params"] ** 2, wrap({"batch": batch})

    optimizer = optax.sgd(0.25)
    state, metrics = train_step(loss, optimizer, init_state({"params": 2.0}, optimizer), 7, jax.random.key(0))
    assert metrics == {"loss": 4, "batch": 7} and state.variables["params"] == 1


def test_the_pace_scales_the_learning_rate():
    halted = run(pace=lambda history: 0.0 if history else 1.0)
    np.testing.assert_allclose(halted.last["params"], run(10).last["params"], rtol=1e-6)


def test_a_damaged_checkpoint_is_named(tmp_path):
    run(checkpoints=Checkpoints(tmp_path))
    for file in (tmp_path / "40" / "arrays").rglob("*"):
        if file.is_file():
            file.write_bytes(b"damaged")
    with pytest.raises(InputError, match="40 is not a readable checkpoint"):
        run(checkpoints=Checkpoints(tmp_path))


@pytest.mark.parametrize(("best_from", "best_step"), [(0, 10), (20, 30)])
def test_keeps_the_best_validated_variables(best_from, best_step):
    scores = iter([1, 5, 3, 4])
    result = run(validate=lambda variables: {"score": next(scores)}, best_from=best_from)
    np.testing.assert_array_equal(result.best["params"], run(best_step).last["params"])


def test_stops_when_asked():
    assert len(run(should_stop=lambda history: len(history) == 2).history) == 2


def test_divergence_raises():
    with pytest.raises(Diverged, match="step 10"):
        run(optimizer=optax.sgd(1e6))


@pytest.mark.parametrize(("decay", "move"), [("l2", -0.1), ("decoupled", -0.1 * 0.01 * 2)])
def test_the_two_weight_decays(decay, move):
    optimizer, weights = adam(0.1, 0.01, decay), jnp.array([2.0])
    assert optimizer.update(jnp.zeros(1), optimizer.init(weights), weights)[0] == pytest.approx(move, rel=1e-4)


@given(st.integers(1, 100), st.integers(1, 40))
def test_each_epoch_sees_every_example(examples, batch_size):
    at, per_epoch = shuffled_indices(examples, batch_size, seed=1), steps_per_epoch(examples, batch_size)
    batches = np.array([at(step) for step in range(per_epoch, 2 * per_epoch)])
    assert batches.shape[1] == batch_size
    assert set(batches.ravel()) == set(range(examples))


@given(st.integers(1, 100), st.integers(1, 40))
def test_chunks_have_one_shape_and_keep_their_order(rows, size):
    shapes = set()

    def double(part):
        shapes.add(part["x"].shape)
        return 2 * part["x"]

    np.testing.assert_array_equal(map_chunks(double, {"x": np.arange(rows)}, size=size), 2 * np.arange(rows))
    assert len(shapes) == 1


def test_blocks_on_threads_get_one_blas_thread_each():
    def threads(block):
        return np.array(
            [max((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"), default=1)]
        )

    with threadpool_limits(2, "blas"):
        before = threads(None)
        assert map_blocks(threads, np.zeros(2), size=1).tolist() == [1, 1] and threads(None) == before
