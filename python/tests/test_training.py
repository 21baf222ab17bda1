import math

import pytest
import stepgrad
from stepgrad import nn, optim, quant
from stepgrad.optim import lr_scheduler
from stepgrad.utils.data import DataLoader, Dataset, TensorDataset, random_split


def test_groups_have_their_own_rates_which_can_be_changed():
    a, b = nn.Parameter(stepgrad.zeros(1)), nn.Parameter(stepgrad.zeros(1))
    optimizer = optim.SGD([{"params": [a]}, {"params": b, "lr": 2, "name": "b"}], lr=1)
    (a + b).backward()
    optimizer.step()
    optimizer.param_groups[0]["lr"] = 10
    optimizer.step()
    assert (a.item(), b.item()) == (-11, -4)
    optimizer.param_groups[1]["momentum"] = 0.9
    with pytest.raises(ValueError, match="momentum"):
        optimizer.step()


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda o: lr_scheduler.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5]),
        (lambda o: lr_scheduler.ExponentialLR(o, 0.5, warmup_steps=1), [0.5, 1, 0.5, 0.25]),
        (lambda o: lr_scheduler.MultiStepLR(o, [1, 3]), [1, 0.1, 0.1, 0.01]),
        (lambda o: lr_scheduler.CosineAnnealingLR(o, T_max=3), [1, 0.75, 0.25, 0]),
        (lambda o: lr_scheduler.LinearLR(o, 0.5, total_iters=2), [0.5, 0.75, 1, 1]),
        (lambda o: lr_scheduler.LambdaLR(o, math.factorial), [1, 1, 2, 6]),
    ],
)
def test_a_schedule_sets_the_rate(make, rates):
    optimizer = optim.SGD(nn.Linear(1, 1).parameters(), lr=1)
    schedule = make(optimizer)
    for rate in rates:
        assert schedule.get_last_lr() == [optimizer.param_groups[0]["lr"]] == pytest.approx([rate])
        schedule.step()
    assert schedule.last_epoch == 4


def test_an_optimizer_can_be_written_in_python():
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @stepgrad.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    self.state[p]["steps"] = self.state[p].get("steps", 0) + 1
                    p.add_(p.grad.sign(), alpha=-group["lr"])

    x = nn.Parameter(stepgrad.zeros(2))
    optimizer = SignDescent([x], lr=1)
    lr_scheduler.StepLR(optimizer, 1, 0.5).step()
    (x * 7).sum().backward()
    optimizer.step()
    other = SignDescent([x], lr=9)
    other.load_state_dict(optimizer.state_dict())
    assert x.tolist() == [-0.5, -0.5]
    assert (other.state[x], other.param_groups[0]["lr"]) == ({"steps": 1}, 0.5)


def test_an_optimizer_made_before_prepare_says_so(model, images):
    optimizer = optim.Adam(model.parameters())
    quant.prepare(model, images[0], weight_bits=4, activation_bits=4)
    with pytest.raises(RuntimeError, match="joined the model after"):
        for _ in range(2):
            model(images[0]).sum().backward()
            optimizer.step()


def test_clipping_bounds_the_norm():
    x = nn.Parameter(stepgrad.zeros(2))
    x.grad = stepgrad.tensor([3.0, 4.0])
    assert nn.utils.clip_grad_norm_(x, 1).item() == 5
    assert x.grad.tolist() == pytest.approx([0.6, 0.8], abs=1e-5)


def test_a_loader_visits_each_example_of_any_dataset_once():
    class Squares(Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, i):
            return stepgrad.full((2,), i), {"square": i * i}

    batches = list(DataLoader(Squares(), batch_size=2, shuffle=True))
    assert [len(x) for x, _ in batches] == [2, 2, 1]
    assert sorted(i for x, _ in batches for i in x[:, 0].tolist()) == [0, 1, 2, 3, 4]
    assert all(y["square"].equal(x[:, 0] ** 2) for x, y in batches)


def test_a_checkpoint_resumes_to_the_same_bits(images, tmp_path):
    def run(stop_after=None, resume=False):
        stepgrad.manual_seed(int(resume))
        model = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, 2))
        quant.prepare(model, images[0], weight_bits=4, activation_bits=4)
        optimizer = optim.AdamW(model.parameters(), lr=0.01)
        schedule = lr_scheduler.CosineAnnealingLR(optimizer, 8)
        loader = DataLoader(TensorDataset(*images), batch_size=16, shuffle=True)
        steps = stepgrad.tensor(0)
        parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "loader": loader}
        checkpoint = nn.Checkpoint(**parts, steps=steps)
        if resume:
            checkpoint.load(tmp_path / "run")
        while loader.epoch < 2:
            for x, y in loader:
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x), y).backward()
                optimizer.step()
                schedule.step()
                steps += 1
                if steps == stop_after:
                    return checkpoint.save(tmp_path / "run")
        return steps.item(), model[2].weight.tolist()

    run(stop_after=3)
    assert run(resume=True) == run()


def test_a_random_split_deals_each_example_once():
    stepgrad.backends.cudnn.deterministic = True
    for lengths in ([5, 2], [0.7, 0.3]):
        parts = random_split(range(7), lengths, stepgrad.Generator().manual_seed(0))
        assert [len(part) for part in parts] == [5, 2]
        assert sorted(x for part in parts for x in part) == list(range(7))
    with pytest.raises(ValueError, match="parts of 7"):
        random_split(range(7), [5, 3])
