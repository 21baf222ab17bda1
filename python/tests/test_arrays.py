import gc
import weakref

import numpy as np
import pytest
import stepgrad
from numpy.testing import assert_array_equal
from stepgrad import quant


@pytest.mark.parametrize("share", [stepgrad.from_numpy, stepgrad.from_dlpack, stepgrad.as_tensor])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float32", "float64"])
def test_memory_is_shared_both_ways(share, dtype):
    array = np.zeros((4, 6), dtype)[1:, ::2].T
    x = share(array)
    array[0, 1] = 1
    x[2, 2] = 1
    assert x[0, 1] == 1 and array[2, 2] == 1
    for back in (x.numpy(), np.asarray(x), np.from_dlpack(x)):
        assert np.shares_memory(back, array) and back.dtype == dtype
        assert_array_equal(back, array)


def test_tensor_and_array_copy():
    array = np.zeros(3)
    x = stepgrad.tensor(array)
    assert not np.shares_memory(x.numpy(), array)
    assert not np.shares_memory(np.array(x), x.numpy())


def test_a_tensor_keeps_its_array_just_as_long_as_it_needs_it():
    array = np.arange(1000.0)
    alive = weakref.ref(array)
    view = stepgrad.from_numpy(array)[10:]
    del array
    gc.collect()
    assert alive() is not None and view[0] == 10
    del view
    assert alive() is None


@pytest.mark.parametrize("export", [stepgrad.Tensor.numpy, np.from_dlpack])
def test_an_array_outlives_its_tensor(export):
    x = stepgrad.full((1000,), 7.0)
    array = export(x)
    x.data = stepgrad.zeros(1000)
    del x
    others = [stepgrad.zeros(1000) for _ in range(8)]  # They would reuse freed memory.
    assert (array == 7).all() and len(others) == 8


def test_memory_that_a_tensor_cannot_hold_is_copied():
    read_only = np.broadcast_to(np.arange(3.0), (2, 3))
    misaligned = np.frombuffer(bytearray(17), np.float32, 4, 1)
    for array in (read_only, np.arange(3.0)[::-1], misaligned, np.zeros((0, 3))):
        x = stepgrad.from_numpy(array)
        assert_array_equal(x.numpy(), array)
        assert not np.shares_memory(x.add_(1).numpy(), array)


def test_deferred_values_do_not_see_later_writes_through_an_array():
    x = stepgrad.tensor([-1.0, 2.0])
    before = x.relu()
    array = x.numpy()
    after = x.relu()
    array[1] = 5
    assert before.tolist() == after.tolist() == [0, 2]


def test_a_write_through_an_array_reaches_ops_that_fuse():
    y = stepgrad.tensor([-1.0, 2.0]).relu()
    y.numpy()[0] = 3
    assert quant.fake_quantize(y, 1.0, 0, 0, 255).tolist() == [3, 2]


def test_looking_at_a_tensor_does_not_spoil_its_gradient():
    x = stepgrad.tensor([3.0], requires_grad=True)
    y = x * x
    assert x.detach().numpy()[0] == 3
    y.backward()
    assert x.grad.item() == 6


def test_the_array_of_a_fake_quantized_tensor_is_read_only():
    array = quant.fake_quantize(stepgrad.tensor([0.6]), 1.0, 0, 0, 255).numpy()
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 2


def test_a_capsule_is_used_once():
    capsule = np.arange(3).__dlpack__()
    assert stepgrad.from_dlpack(capsule).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="used already"):
        stepgrad.from_dlpack(capsule)
