"""A perceptron with binary weights and activations, a pruning mask, and observers in hooks."""

from collections import OrderedDict

import numpy as np
import torch
from torch import nn, optim
from torch.autograd import Function
from torch.nn import functional as F


class Binarize(Function):
    @staticmethod
    def forward(ctx, input):
        ctx.save_for_backward(input)
        output = input.clone()
        output[input >= 0] = 1
        output[input < 0] = -1
        return output

    @staticmethod
    def backward(ctx, grad_output):
        (input,) = ctx.saved_tensors
        grad_input = grad_output.clone()
        grad_input[input.ge(1) | input.le(-1)] = 0
        return grad_input


class BinaryLinear(nn.Linear):
    def forward(self, input):
        if not hasattr(self.weight, "latent"):
            self.weight.latent = self.weight.data.clone()
        self.weight.data = self.weight.latent.sign() * self.weight.latent.abs().mean(1, True)
        return F.linear(input, self.weight, self.bias)


class Sign(nn.Module):
    def forward(self, x):
        return Binarize.apply(x)


def make_model():
    layers = OrderedDict(
        fc1=BinaryLinear(12, 32, bias=False),
        bn1=nn.BatchNorm1d(32, momentum=0.3),
        act1=Sign(),
        fc2=BinaryLinear(32, 4),
        out=nn.LogSoftmax(dim=1),
    )
    return nn.Sequential(layers)


def train(model):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=128)
    x = torch.tensor(rng.normal(size=(4, 12))[labels] + 0.3 * rng.normal(size=(128, 12)))
    y = torch.from_numpy(labels)

    extremes = {}

    def observe(module, inputs, output):
        low, high = extremes.get(module, (0, 0))
        extremes[module] = min(low, output.min().item()), max(high, output.detach().numpy().max())

    handles = [m.register_forward_hook(observe) for m in model.children() if hasattr(m, "weight")]
    mask = (torch.arange(12) % 4 != 0).double()
    model.fc1.weight.register_hook(lambda grad: grad * mask[None, :])
    optimizer = optim.Adam(model.parameters(), lr=0.03, betas=(0.8, 0.99))

    losses = []
    for step in range(20):
        if step == 15:
            for group in optimizer.param_groups:
                group["lr"] *= 0.1
        batch = rng.permutation(128)[:32]
        scores = model(x[batch])
        loss = -scores[torch.arange(32), y[batch]].mean()
        model.zero_grad()
        loss.backward()
        latent = [p for p in model.parameters() if hasattr(p, "latent")]
        for p in latent:
            p.data.copy_(p.latent)
        optimizer.step()
        for p in latent:
            p.latent.copy_(p.data.clamp_(-1, 1))
        losses.append(float(loss.detach()))

    for handle in handles:
        handle.remove()
    assert len(extremes) == 3
    predicted = torch.max(model.eval()(x).data, 1)[1]
    return losses, (predicted == y).sum().item() / y.shape[0]
