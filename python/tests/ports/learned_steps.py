"""A residual network with learned step sizes, put in by replacing layers."""

import copy
import math

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def scale_gradient(x, factor):
    return (x - x * factor).detach() + x * factor


class StepQuantizer(nn.Module):
    def __init__(self, bits, signed):
        super().__init__()
        self.low = -(2 ** (bits - 1)) if signed else 0
        self.high = self.low + 2**bits - 1
        self.step = nn.Parameter(torch.Tensor([1.0]))
        self.register_buffer("initialized", torch.zeros(1))

    def forward(self, x):
        if self.training and self.initialized == 0:
            self.step.data.copy_(2 * x.abs().mean() / math.sqrt(self.high))
            self.initialized.fill_(1)
        step = scale_gradient(self.step, 1 / math.sqrt(x.numel() * self.high))
        x = torch.clamp(x / step, self.low, self.high)
        return (x + (x.round() - x).detach()) * step


class QuantConv2d(nn.Conv2d):
    def __init__(self, conv, bits):
        super().__init__(
            conv.in_channels,
            conv.out_channels,
            conv.kernel_size,
            stride=conv.stride,
            padding=conv.padding,
            bias=conv.bias is not None,
        )
        self.weight = nn.Parameter(conv.weight.detach().clone())
        self.quantize_weight = StepQuantizer(bits, signed=True)
        self.quantize_input = StepQuantizer(bits, signed=False)

    def forward(self, x):
        weight = self.quantize_weight(self.weight)
        return self._conv_forward(self.quantize_input(x), weight, self.bias)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(1, 8, kernel_size=3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, bias=False), nn.BatchNorm2d(8)) for _ in range(2)
        )
        self.relu = nn.ReLU(inplace=True)
        self.fc = nn.Linear(8 * 2 * 2, 3)
        for m in self.modules():
            if isinstance(m, nn.Conv2d):
                nn.init.kaiming_normal_(m.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(m, nn.BatchNorm2d):
                m.weight.data.fill_(1)
                m.bias.data.zero_()

    def forward(self, x):
        x = F.relu(self.stem(x), inplace=True)
        for block in self.blocks:
            out = block(x)
            out += x
            x = self.relu(out)
        x = F.avg_pool2d(x, x.size()[3] // 2)
        return self.fc(x.view(x.size(0), -1))


def replace_convolutions(module):
    for name, child in module.named_children():
        if type(child) is nn.Conv2d:
            module._modules[name] = QuantConv2d(child, bits=4)
        else:
            replace_convolutions(child)


def make_model():
    return Net()


def train(teacher):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=64)
    images = rng.normal(size=(3, 1, 8, 8))[labels] + rng.normal(size=(64, 1, 8, 8))
    data = TensorDataset(torch.from_numpy(images), torch.tensor(labels, dtype=torch.long))
    loader = DataLoader(data, batch_size=16, shuffle=False, num_workers=0)

    model = copy.deepcopy(teacher)
    replace_convolutions(model.blocks)
    model = model.to(device).double()
    teacher.eval()
    steps = [p for name, p in model.named_parameters() if name.endswith("step")]
    step_ids = set(map(id, steps))
    others = filter(lambda p: id(p) not in step_ids, model.parameters())
    groups = [{"params": others}, {"params": steps, "weight_decay": 0, "lr": 0.01}]
    optimizer = torch.optim.SGD(groups, lr=0.05, momentum=0.9, weight_decay=1e-4, nesterov=True)
    scheduler = CosineAnnealingLR(optimizer, T_max=5)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.05).to(device)

    losses = []
    for _ in range(5):
        model.train()
        for x, y in loader:
            x, y = x.to(device, non_blocking=True), y.to(device)
            with torch.no_grad():
                soft = F.softmax(teacher(x) / 4, dim=1)
            logits = model(x)
            distilled = F.kl_div(F.log_softmax(logits / 4, dim=1), soft, reduction="batchmean")
            loss = criterion(logits, y) + 0.1 * distilled
            optimizer.zero_grad(set_to_none=True)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=5.0)
            optimizer.step()
            losses.append(loss.item())
        scheduler.step()

    model.eval()
    with torch.no_grad():
        x, y = data[:]
        _, top = model(x).topk(2, 1, True, True)
        correct = top.t().eq(y.view(1, -1).expand_as(top.t()))
    return losses, correct[:1].reshape(-1).float().sum(0).mul_(1 / len(y)).item()
