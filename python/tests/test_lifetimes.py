"""Nothing dangles, nothing leaks, and other threads and signals get their turn."""

import gc
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import stepgrad
from stepgrad import nn, optim, quant


def test_a_schedule_outlives_its_optimizer_and_model():
    schedule = optim.lr_scheduler.StepLR(optim.SGD(nn.Linear(1, 1).parameters(), lr=1), 1)
    native = schedule._native
    del schedule
    gc.collect()
    native.step()
    assert native.get_last_lr() == [0.1]


def test_a_uniform_quantizer_outlives_its_model():
    quantizer = quant.UniformQuantizer(nn.Linear(100, 100), bits=4)
    del quantizer.model, quantizer._hooked
    gc.collect()
    assert list(quantizer.get_quantized_state().state_dict()) == ["weight", "bias"]


def test_a_handle_outlives_its_module_and_does_not_keep_it():
    layer = nn.ReLU()
    alive, handle = weakref.ref(layer), layer.register_forward_hook(print)
    del layer
    assert alive() is None
    handle.remove()


def test_parts_outlive_their_model(model, images):
    fresh = quant.prepare(type(model)(), images[0])
    fresh(images[0])
    expected = fresh.eval()(images[0])
    integer, layer, entries = quant.convert(fresh), fresh.fc, quant.quantized_tensors(fresh)
    alive = weakref.ref(fresh)
    del fresh
    assert alive() is None
    assert integer(images[0]).equal(expected) and layer(stepgrad.ones(1, 64)).shape == (1, 2)
    assert all(entry.quantizer.grid().scale.min() > 0 for entry in entries)
    expected.sum().backward()


def test_cycles_through_hooks_quantizers_and_schedules_are_collected(images):
    class Pointing(quant.Quantizer):
        def __init__(self, trainer):
            super().__init__()
            self.trainer = [trainer]

    class Trainer(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Flatten(), nn.Linear(64, 2))
            self[1].register_forward_hook(lambda *_: self.training and None)
            self[1].weight.register_hook(lambda grad: self.training and grad)
            quant.prepare(self, None, 8, 32, weight_quantizer=lambda _: Pointing(self))
            optimizer = optim.SGD(self.parameters())
            self.schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda _: len(self))

    alive = weakref.ref(Trainer())
    gc.collect()
    assert alive() is None


def test_a_layer_can_be_replaced_while_the_library_walks_the_model(images):
    class Restless(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.spare = nn.Linear(8, 2), nn.Linear(50, 1)

        def forward(self, x):
            self.spare = nn.Sequential(nn.ReLU())
            return self.linear(x)

    model = quant.prepare(Restless(), images[0])
    quant.calibrate(model, [images[0]] * 3)
    assert model.training and model.spare.training


def test_threads_take_turns_on_a_model_and_share_an_integer_model(model, images):
    quant.calibrate(quant.prepare(model, images[0]), images[0])
    integer, expected = quant.convert(model), model.eval()(images[0])
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda run: run(images[0]), [model, integer] * 20)
        assert all(result.equal(expected) for result in results)


def test_a_long_call_releases_the_gil_and_can_be_interrupted(images):
    model = quant.prepare(nn.Linear(8, 8), images[0], weight_bits=3)
    before = model.weight.tolist()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    # Without the GIL the timer could not fire, and the call would not end.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        quant.adaround(model, images[0], steps=10**12)
    assert model.weight.tolist() == before and model.training


def test_the_interpreter_exits_cleanly_with_everything_alive(run_python):
    script = """
        import threading
        import numpy as np
        import stepgrad
        from stepgrad import nn, quant

        class Same(stepgrad.autograd.Function):
            forward = staticmethod(lambda ctx, x: x)
            backward = staticmethod(lambda ctx, grad: grad)

        x = stepgrad.from_numpy(np.ones((64, 64), np.float32))
        model = quant.prepare(nn.Sequential(nn.Linear(64, 64), nn.ReLU()), x)
        model.register_forward_hook(lambda *_: model and None)
        graph, array = Same.apply(model(x)), x.numpy()
        graph.register_hook(lambda grad: graph)
        busy = threading.Semaphore(0)

        def work(step):
            busy.release()
            while True:
                step()

        for step in (lambda: x @ x, lambda: Same.apply(model(x)).sum().backward()):
            threading.Thread(target=work, args=(step,), daemon=True).start()
            busy.acquire()
        print("done")
    """
    assert run_python(script) == "done\n"


def test_a_forked_child_can_compute(run_python):
    script = """
        import os, warnings
        import stepgrad

        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        stepgrad.set_num_threads(2)
        x = stepgrad.ones(1000, 1000)
        x + x
        if os.fork() == 0:
            print((x + x).sum().item(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(script) == "2000000.0\n"
