"""Quantizes a pretrained ResNet-18 to 8 bits, with no training.

It downloads timm/resnet18.a1_in1k from Hugging Face, and needs huggingface_hub and scikit-image.
If PyTorch is installed, it also checks the float logits against PyTorch's.
"""

import argparse
import importlib.util
from typing import Any

import numpy as np
import skimage
import stepgrad
from huggingface_hub import hf_hub_download
from stepgrad import Tensor, quant

# The model is calibrated on the first, and tried on the second.
CALIBRATION_PHOTOGRAPHS = ["astronaut", "rocket", "hubble_deep_field", "immunohistochemistry"]
TEST_PHOTOGRAPHS = ["chelsea", "coffee"]
MEAN, STD, SIDE = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], 224


def resnet18(nn: Any) -> Any:
    """The same code builds it from `stepgrad.nn` or `torch.nn`, with timm's names."""

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int, stride: int) -> None:
            super().__init__()
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            self.bn1 = nn.BatchNorm2d(outputs)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
            self.bn2 = nn.BatchNorm2d(outputs)
            self.downsample = nn.Sequential()
            if stride > 1:
                self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
                self.downsample.append(nn.BatchNorm2d(outputs))

        def forward(self, x: Any) -> Any:
            change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
            return (change + self.downsample(x)).relu()

    def stage(inputs: int, outputs: int) -> Any:
        return nn.Sequential(Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1))

    class ResNet18(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
            self.bn1 = nn.BatchNorm2d(64)
            self.layer1, self.layer2 = stage(64, 64), stage(64, 128)
            self.layer3, self.layer4 = stage(128, 256), stage(256, 512)
            self.fc = nn.Linear(512, 1000)

        def forward(self, x: Any) -> Any:
            x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, stride=2, padding=1)
            x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
            return self.fc(x.mean((2, 3)))

    return ResNet18().eval()


def crops(name: str, count: int) -> Tensor:
    """Random squares of one of scikit-image's photographs, as the model takes them."""
    photograph = getattr(skimage.data, name)()
    scaled = skimage.transform.rescale(photograph, 256 / min(photograph.shape[:2]), channel_axis=2)
    image = stepgrad.tensor((scaled - MEAN) / STD, dtype=stepgrad.float32).permute(2, 0, 1)
    return stepgrad.nn.functional.random_crop(image.expand(count, -1, -1, -1), SIDE)


def pytorch_logits(weights: dict[str, Tensor], images: Tensor) -> Tensor:
    import torch

    model = resnet18(torch.nn)
    model.load_state_dict({name: torch.from_dlpack(value) for name, value in weights.items()})
    return stepgrad.from_dlpack(model(torch.from_dlpack(images)).detach())


@stepgrad.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=int, default=8, help="of each photograph")
    parser.add_argument("--out", default="resnet18-int8.safetensors")
    args = parser.parse_args()

    weights = stepgrad.load(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    model = resnet18(stepgrad.nn)
    model.load_state_dict(weights)
    images = stepgrad.cat([crops(name, args.crops) for name in TEST_PHOTOGRAPHS])
    logits = model(images)
    if importlib.util.find_spec("torch") is not None:
        error = (logits - pytorch_logits(weights, images)).abs().max()
        print(f"Largest difference of the float logits from PyTorch's: {error:.1e}")

    batches = [crops(name, args.crops) for name in CALIBRATION_PHOTOGRAPHS]
    quant.prepare(model, batches[0][:2], weight_bits=8, activation_bits=8)
    quant.calibrate(model, batches)
    integer = quant.convert(model)
    integer.save(args.out)

    scores = integer(images)
    chosen = scores.argmax(1)
    same = (chosen == logits.argmax(1)).float().mean()
    in_top = (chosen[:, None] == logits.topk(5).indices).any(1).float().mean()
    print(f"Outputs that differ from the prepared model's: {(scores != model(images)).sum()}")
    print(f"Crops whose int8 class is the float model's: {same:.0%}")
    print(f"Crops whose int8 class is among the float model's top 5: {in_top:.0%}")
    for index, name in enumerate(TEST_PHOTOGRAPHS):
        rows = np.s_[index * args.crops : (index + 1) * args.crops]
        print(f"{name:8} float {logits[rows].sum(0).argmax()}  int8 {scores[rows].sum(0).argmax()}")
    print(f"Wrote {args.out}: {integer.file_size() / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
