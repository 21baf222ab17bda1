"""A small language model with ternary weights, 8-bit inputs and a tied embedding."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

VOCABULARY, CONTEXT, WIDTH, HEADS = 7, 6, 16, 2


class TernaryLinear(nn.Linear):
    def forward(self, x):
        scale = 127 / x.abs().max(dim=-1, keepdim=True).values.clamp_(min=1e-5).detach()
        x = x + ((x * scale).round().clamp(-128, 127) / scale - x).detach()
        step = self.weight.abs().mean()
        ternary = (self.weight / step).round().clamp(-1, 1) * step
        return F.linear(x, self.weight + (ternary - self.weight).detach(), self.bias)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = TernaryLinear(WIDTH, 3 * WIDTH), TernaryLinear(WIDTH, WIDTH)
        self.register_buffer("mask", torch.tril(torch.ones(CONTEXT, CONTEXT))[None, None])

    def forward(self, x):
        batch, time, width = x.size()
        parts = self.qkv(x).split(width, dim=2)
        q, k, v = (part.view(batch, time, HEADS, -1).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.mask[:, :, :time, :time] == 0, float("-inf"))
        mixed = (scores.softmax(dim=-1) @ v).transpose(1, 2).contiguous().view(batch, time, width)
        return self.out(mixed)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        tokens, positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.embed = nn.ModuleDict({"tokens": tokens, "positions": positions})
        self.attention, self.norm = Attention(), nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(TernaryLinear(WIDTH, 32), nn.GELU(), TernaryLinear(32, WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.embed.tokens.weight = self.head.weight
        self.apply(self.initialize)

    def initialize(self, module):
        if isinstance(module, nn.Linear | nn.Embedding):
            torch.nn.init.normal_(module.weight, mean=0.0, std=0.1)

    def forward(self, tokens, targets=None):
        positions = torch.arange(0, tokens.size(1), dtype=torch.long, device=tokens.device)
        x = self.embed["tokens"](tokens) + self.embed.positions(positions)
        x = x + self.attention(x)
        x = self.norm(x + self.mlp(x))
        if targets is None:
            return self.head(x[:, [-1], :]), None
        logits = self.head(x)
        return logits, F.cross_entropy(logits.view(-1, VOCABULARY), targets.view(-1))

    @torch.no_grad()
    def generate(self, tokens, count):
        for _ in range(count):
            logits, _ = self(tokens[:, -CONTEXT:])
            tokens = torch.cat((tokens, logits[:, -1, :].argmax(-1, keepdim=True)), dim=1)
        return tokens


def make_model():
    return Model()


def train(model):
    rng = np.random.default_rng(0)
    text = torch.tensor(np.arange(100) * 3 % VOCABULARY)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.02, eps=1e-6)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
    losses = []
    for _ in range(20):
        starts = torch.from_numpy(rng.integers(90, size=8))
        x = torch.stack([text[i : i + CONTEXT] for i in starts])
        y = torch.stack([text[i + 1 : i + 1 + CONTEXT] for i in starts])
        _, loss = model(x, targets=y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
    written = model.eval().generate(text[:2].unsqueeze(0), 10)[0]
    return losses, np.mean(written.cpu().numpy() == text[:12].numpy())
