"""Trains a perceptron on three spirals at several widths, and plots accuracy against size."""

import argparse
import statistics

import numpy as np
import stepgrad
from stepgrad import Tensor, nn, quant
from stepgrad.utils.data import DataLoader, TensorDataset


def spirals(count: int, seed: int) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(seed)
    labels, radius = rng.integers(3, size=count), rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / 3 + 6 * radius + rng.normal(0, 0.25, count)
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return stepgrad.tensor(points, dtype=stepgrad.float32), stepgrad.tensor(labels)


def train(method: str, bits: int, epochs: int, seed: int) -> quant.IntegerModel:
    stepgrad.manual_seed(seed)
    points, labels = spirals(2048, seed=0)
    loader = DataLoader(TensorDataset(points, labels), batch_size=64, shuffle=True)
    hidden = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    model = nn.Sequential(*hidden, nn.Linear(64, 3))
    quant.prepare(model, points, weight_bits=bits, activation_bits=bits, method=method)
    optimizer = stepgrad.optim.Adam(model.parameters(), lr=0.01)
    schedule = stepgrad.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        schedule.step()
    return quant.convert(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    methods = ["observed", "learned", "pact"]
    parser.add_argument("--methods", nargs="+", default=methods, choices=quant.methods())
    parser.add_argument("--bits", nargs="+", type=int, default=[2, 3, 4, 8])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--out", default="sweep.svg")
    args = parser.parse_args()

    points, labels = spirals(2048, seed=1)
    series: list[quant.Series] = []
    print("method        bits   bytes  accuracy")
    for method in args.methods:
        sizes, accuracies = [], []
        for bits in args.bits:
            models = [train(method, bits, args.epochs, seed) for seed in range(args.seeds)]
            shares = [(model(points).argmax(1) == labels).float().mean().item() for model in models]
            sizes.append(models[0].file_size())
            accuracies.append(100 * statistics.mean(shares))
            print(f"{method:13} {bits:4} {sizes[-1]:7} {accuracies[-1]:9.1f}", flush=True)
        names = [f"{bits} bits" for bits in args.bits] if not series else []
        series.append(quant.Series(method, sizes, accuracies, "line_and_points", names))

    axes = quant.Axis("bytes of the integer model"), quant.Axis("test accuracy, %")
    quant.Chart("Three spirals", *axes, series).save(args.out)
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
