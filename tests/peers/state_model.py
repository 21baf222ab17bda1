"""The twin of StateModel in state_model.hpp."""

import torch
from torch import nn


class StateModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(7, 4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.norm = nn.LayerNorm(4)
        self.body = nn.Sequential(
            nn.Conv1d(4, 6, 3, bias=False),
            nn.BatchNorm1d(6),
            nn.ReLU(),
            nn.GroupNorm(2, 6),
            nn.ConvTranspose1d(6, 4, 3),
            nn.InstanceNorm1d(4, track_running_stats=True),
        )
        self.head = nn.Linear(4, 7)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        x = self.embedding(tokens)
        x = self.norm(x + self.attention(x, x, x, need_weights=False)[0])
        return self.head(self.body(x.transpose(1, 2)).transpose(1, 2))


def trained():
    """A model whose every tensor has moved from where it began, in eval mode."""
    model = StateModel()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randint(7, (3, 6))).square().mean().backward()
        optimizer.step()
    return model.eval()
