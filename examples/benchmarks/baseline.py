"""The paper's baseline: a ResNet-18 with the ImageNet stem, and its outputs."""

import numpy as np
import torch
from torch import nn

from abn_drift.networks import crop_and_flip
from abn_drift.networks.pytorch import Trainer
from abn_drift.networks.training import Training

EPOCHS = {"cifar10": 6, "mnist": 1}


def _conv(inputs, outputs, kernel, stride):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        first, second = _conv(inputs, outputs, 3, stride), _conv(outputs, outputs, 3, 1)
        self.body = nn.Sequential(first, nn.ReLU(), second)
        self.skip = _conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()


class ResNet18(nn.Module):
    """Returns logits and no map, in the form that the product's trainer takes."""

    def __init__(self, channels, classes):
        super().__init__()
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.body = nn.Sequential(
            nn.BatchNorm2d(channels, affine=False),
            _conv(channels, 64, 7, 2),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            *map(Block, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, classes),
        )

    def forward(self, x):
        return self.body(x), None


def trained(lab, name):
    x, y = lab.data(name).train
    path = lab.out / f"{name}-resnet18.pt"
    torch.manual_seed(0)
    model = ResNet18(x.shape[3], 10)
    if not path.exists():

        def fetch(indices, rng):
            images = x[indices]
            if name == "cifar10":
                images = crop_and_flip(images, rng)
            return images, y[indices]

        trainer = Trainer(model, device=lab.args.device)
        Training(lab.epochs(name, EPOCHS), 128).run(trainer, fetch, len(x))
        torch.save(model.state_dict(), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    model.load_state_dict(torch.load(path))
    return model.eval()


def as_tensor(x):
    return torch.tensor(x).float().permute(0, 3, 1, 2)


def softmax(model, x):
    with torch.no_grad():
        logits = [model(as_tensor(x[i : i + 250]))[0] for i in range(0, len(x), 250)]
    return np.asarray(torch.cat(logits).double().softmax(1))
