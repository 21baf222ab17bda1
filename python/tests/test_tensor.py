import copy
import io
import pathlib
import pickle

import numpy as np
import pytest
import stepgrad
from numpy.testing import assert_allclose, assert_array_equal
from stepgrad import tensor


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1, 2], stepgrad.int64),
        ([1, 2.5], stepgrad.float32),
        (True, stepgrad.bool),
        ([], stepgrad.float32),
        (np.zeros(2), stepgrad.float64),
        (np.float64(1), stepgrad.float64),
        (np.zeros(2, np.float16), stepgrad.float32),
        (np.zeros(2, np.uint16), stepgrad.int32),
        (np.arange(2, dtype=">i4"), stepgrad.int32),
        ([tensor(1.0), tensor(2.0)], stepgrad.float32),
    ],
)
def test_a_tensor_takes_the_dtype_of_its_data(data, dtype):
    x = tensor(data)
    assert x.dtype == dtype
    assert_array_equal(x.numpy(), np.asarray(data))


def test_lists_keep_their_precision_when_asked():
    assert tensor([0.1], dtype=stepgrad.float64).item() == 0.1
    assert tensor(2**53 + 1).item() == 2**53 + 1


def test_sizes_come_one_by_one_or_together():
    assert stepgrad.zeros(2, 3).shape == stepgrad.ones((2, 3)).shape == (2, 3)
    assert stepgrad.randn(np.int64(2), 3, requires_grad=True).requires_grad
    assert stepgrad.Tensor(2, 3).shape == (2, 3)
    assert stepgrad.Tensor([2, 3]).tolist() == [2.0, 3.0]
    assert stepgrad.randint(5, (7,)).shape == stepgrad.randint(1, 5, size=(7,)).shape
    assert stepgrad.normal(5, 0, (2,)).tolist() == stepgrad.ones(1).new_tensor([5, 5]).tolist()
    assert stepgrad.arange(3).tolist() == [0, 1, 2]
    assert stepgrad.arange(6).view(-1, 2).permute(1, 0).shape == (2, 3)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: (a + b) * (a - 2) / (1 + b * b),
        lambda a, b: 2**a + abs(b) ** 0.5 - (-a),
        lambda a, b: a // 0.3 + a % -0.7,
        lambda a, b: ((a > b) & ~(a < 0)) | (b == b.max()),
        lambda a, b: a @ b.T,
        lambda a, b: np.float32(2) * a + np.ones(3, np.float32) * b,
        lambda a, b: a.sum(axis=0) + b.mean(axis=1, keepdims=True),
        lambda a, b: a.clip(-0.5, 0.5).cumsum(1),
    ],
)
def test_operators_agree_with_numpy(formula):
    a, b = np.random.default_rng(1).standard_normal((2, 4, 3)).astype(np.float32)
    result = formula(tensor(a), tensor(b))
    assert isinstance(result, stepgrad.Tensor)
    assert_allclose(result.numpy(), formula(a, b), rtol=1e-5, atol=1e-6)


def test_integer_division_rounds_down():
    x = tensor([-7, 7])
    assert ((x // 2).tolist(), (x % 2).tolist()) == ([-4, 3], [1, 1])
    assert x.div(2, rounding_mode="trunc").tolist() == [-3, 3]


MASK = np.array([[True, False, True], [False, True, True]])
INDICES = [
    1,
    -1,
    np.int64(1),
    (1, 2, 3),
    np.s_[:, 1:, ::2],
    np.s_[..., -1],
    np.s_[None, :, None, 1],
    np.s_[5:2],
    [1, 0],
    [],
    np.s_[:, [-1, 0]],
    np.s_[[0, 1], [2, 0]],
    np.s_[[0, 1], :, [3, 1]],
    np.s_[:, np.array([[0], [2]]), np.array([1, 3])],
    MASK,
    np.s_[MASK, 1:3],
    np.s_[:, [True, False, True]],
    np.arange(24).reshape(2, 3, 4) % 5 == 0,
    True,
]


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_indexing_agrees_with_numpy(index):
    array = np.arange(24.0).reshape(2, 3, 4)
    x = tensor(array, requires_grad=True)
    assert x[index].shape == array[index].shape
    assert_array_equal(x[index].numpy(), array[index])
    x[index].sum().backward()
    picked = np.zeros_like(array)
    picked[index] = 1
    assert_array_equal(x.grad.numpy(), picked)


@pytest.mark.parametrize("index", INDICES, ids=str)
@pytest.mark.parametrize("with_gradient", [False, True])
def test_assignment_agrees_with_numpy(index, with_gradient):
    array = np.arange(24.0).reshape(2, 3, 4)
    source = tensor(array, requires_grad=with_gradient)
    value = tensor(-1 - array[index], requires_grad=with_gradient)
    x = source.clone()
    x[index] = value
    array[index] = value.numpy()
    assert_array_equal(x.numpy(), array)
    if with_gradient:
        x.sum().backward()
        assert_array_equal(source.grad.numpy(), array >= 0)
        assert value.numel() == 0 or (value.grad == 1).all()


def test_writes_reach_the_tensor_that_a_view_is_of():
    x = stepgrad.zeros(2, 3)
    x[0].add_(1)
    x[1, 1:] += 2
    row = x[1]
    row[row == 0] = 5
    x.t()[0].clamp_(max=4)
    assert x.tolist() == [[1, 1, 1], [4, 2, 2]]


def test_a_tensor_with_one_element_is_a_number():
    x = tensor([2.5])
    assert (float(x), int(x), bool(x), f"{x:.2f}", f"{x[0]}") == (2.5, 2, True, "2.50", "2.5")
    assert ["a", "b"][tensor(1)] == "b"
    assert type(tensor(1).item()) is int
    assert (x == None) is False  # noqa: E711


def test_extremes_come_with_their_indices():
    x = tensor([[1.0, 5.0], [7.0, 2.0]])
    values, indices = stepgrad.max(x, 1)
    assert (values.tolist(), indices.tolist()) == ([5, 7], [1, 0])
    assert x.min(dim=0, keepdim=True).values.tolist() == [[1, 2]]
    assert stepgrad.max(x, tensor(3.0)).tolist() == [[3, 5], [7, 3]]
    assert [row.tolist() for row in x] == x.tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_memory(duplicate):
    for x in (stepgrad.arange(4), stepgrad.nn.Parameter(stepgrad.ones(2, 2))):
        x.note = "kept"
        other = duplicate(x)
        assert (type(other), other.dtype, other.note) == (type(x), x.dtype, "kept")
        assert other.requires_grad == x.requires_grad and other.equal(x)
        assert other.data_ptr() != x.data_ptr()


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, r"\[2\] and \[3\]", lambda: stepgrad.ones(2) + stepgrad.ones(3)),
        (RuntimeError, "cannot turn shape", lambda: stepgrad.ones(2).view(3)),
        (IndexError, "out of range", lambda: stepgrad.ones(2)[2]),
        (IndexError, "out of range", lambda: stepgrad.ones(2, 2)[[0], [2]]),
        (ValueError, "by zero", lambda: tensor([1]) % 0),
        (ValueError, "below 2", lambda: tensor([2**53 + 1]) // 1),
        (IndexError, "too many", lambda: stepgrad.ones(2)[0, 0]),
        (IndexError, "mask", lambda: stepgrad.ones(2)[[True]]),
        (TypeError, "only floats", lambda: tensor([1], requires_grad=True)),
        (TypeError, "dtype", lambda: tensor(["a"])),
        (TypeError, "complex", lambda: tensor(1j)),
        (TypeError, "no axes", lambda: list(tensor(1))),
        (ValueError, "at most 8", lambda: tensor(np.zeros((1,) * 9))),
        (ValueError, "cpu", lambda: stepgrad.ones(2).to("cuda")),
        (RuntimeError, "no_grad", lambda: stepgrad.ones(1, requires_grad=True).add_(1)),
        (FileNotFoundError, "absent", lambda: stepgrad.load("absent")),
        ((MemoryError, ValueError), "", lambda: stepgrad.zeros(2**30, 2**30)),
    ],
)
def test_errors_are_the_fitting_exceptions(error, text, call):
    with pytest.raises(error, match=text or None):
        call()


def test_a_seed_repeats_its_numbers():
    stepgrad.manual_seed(-3)
    first = stepgrad.randn(4)
    assert first.equal(stepgrad.randn(4, generator=stepgrad.Generator().manual_seed(-3)))
    assert not first.equal(stepgrad.randn(4))


def test_save_and_load_keep_a_nest_of_values(tmp_path):
    nest = {"epoch": 3, "best": np.float32(0.5), 7: [None, ("a", stepgrad.arange(3))]}
    stepgrad.save(nest, tmp_path / "nest")
    loaded = stepgrad.load(tmp_path / "nest")
    assert (loaded["epoch"], loaded["best"], loaded[7][0], loaded[7][1][0]) == (3, 0.5, None, "a")
    assert loaded[7][1][1].tolist() == [0, 1, 2]
    stepgrad.save(nest, stream := io.BytesIO())
    assert stepgrad.load(io.BytesIO(stream.getvalue()))["epoch"] == 3
    with pytest.raises(TypeError, match="state_dict"):
        stepgrad.save(stepgrad.nn.ReLU(), tmp_path / "nest")
    stepgrad.save_safetensors(tmp_path / "odd", {}, {"stepgrad.structure": '{"version": 9}'})
    with pytest.raises(OSError, match="version 9"):
        stepgrad.load(tmp_path / "odd")


def test_arrays_tables_and_datasets_are_read(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3))
    assert stepgrad.read_npy(tmp_path / "a.npy").tolist() == [0, 1, 2]
    rows = "".join(f"{i},5;{'ab'[i % 2]}\n" for i in range(20))
    (tmp_path / "t.csv").write_text(f"size;kind\n{rows}")
    table = stepgrad.read_table(tmp_path / "t.csv")
    assert (len(table), table.numbers(["size"])[1].item(), table.text("kind")[1]) == (20, 1.5, "b")
    data = stepgrad.load_dataset(tmp_path / "t.csv", label=["kind"])
    assert (data.classes, len(data.test()[1])) == (["a", "b"], 4)
    assert data.train()[0].mean().item() == pytest.approx(0, abs=1e-6)


def test_a_stored_nest_keeps_opening_and_any_change_to_it_is_noticed():
    # The file holds what `save` writes for this nest.
    nest = {"epoch": 3, 7: [None, ("a", 0.5)], "w": stepgrad.arange(3), "v": np.ones(2)}
    stored = pathlib.Path(__file__).parents[2] / "tests/fixtures/stored/nest_v1.safetensors"
    loaded = stepgrad.load(stored)
    assert loaded.pop("w").equal(nest.pop("w"))
    assert_array_equal(loaded.pop("v"), nest.pop("v"))
    assert loaded == nest
    good = stored.read_bytes()
    for i in range(len(good)):
        for bad in (good[:i], good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :]):
            with pytest.raises(OSError, match="cannot load"):
                stepgrad.load(io.BytesIO(bad))


WRITES = {
    "add_": lambda x: x.add_(1),
    "zero_": lambda x: x.data.zero_(),
    "item": lambda x: x.__setitem__(0, 1),
    "row": lambda x: x[0].clamp_(min=1),
    "uniform_": lambda x: x.uniform_(),
    "function": lambda x: stepgrad.nn.functional.relu(x, inplace=True),
    "layer": lambda x: stepgrad.nn.ReLU(inplace=True)(x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_that_a_copied_view_would_lose_raises(write):
    source = stepgrad.nn.Conv2d(1, 3, 1)(stepgrad.ones(2, 1, 2, 2)).detach()
    flat = source.view(2, -1)
    for x in (flat, source):
        with pytest.raises(RuntimeError, match="had to copy"):
            write(x)
        assert not x.numpy().flags.writeable
    assert flat.equal(source.reshape(2, -1))
    write(source.reshape(2, -1))
    del x, source
    write(flat)  # Nothing is left to miss it.


def test_a_view_of_contiguous_memory_shares_it():
    source = stepgrad.nn.Conv2d(1, 3, 1)(stepgrad.ones(2, 1, 2, 2)).detach().contiguous()
    source.view(2, -1).zero_()
    assert not source.any()
