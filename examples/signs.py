"""Six cars learn to tell stop signs from yield signs. Each keeps its own tracks, and four see one kind only.

python examples/signs.py traffic-signs [SEED]   # GTSRB images, as stop/TRACK_FRAME.ppm and yield/...
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

import gradmesh
from gradmesh.torch import TorchObjective

folder = Path(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__))
seed = int(*sys.argv[2:] or [0])
rng = np.random.default_rng(seed)
torch.manual_seed(seed)


def tracks(sign):
    """A track is the frames of one sign. They are nearly alike, so a track is never divided."""
    names = sorted({path.name.partition("_")[0] for path in (folder / sign).glob("*.ppm")})
    if not names:
        sys.exit(f"there are no .ppm images in {folder / sign}")
    return [sorted((folder / sign).glob(f"{name}_*.ppm")) for name in rng.permutation(names)]


def tensors(tracks):
    paths = [path for track in tracks for path in track]
    images = [Image.open(path).resize((20, 20)).crop((2, 2, 18, 18)) for path in paths]  # less the border
    X = np.array(images, np.float32).transpose(0, 3, 1, 2)
    X = (X - X.mean((2, 3), keepdims=True)) / X.std((2, 3), keepdims=True)  # day or night
    return torch.tensor(X), torch.tensor([int(path.parent.name == "yield") for path in paths])


stops = tracks("stop")
yields = tracks("yield")
held_out = stops[:5] + yields[:12]
stops = stops[5:]
yields = yields[12:]
cars = {
    "stop-1": stops[0::4], "stop-2": stops[1::4], "yield-1": yields[0::4], "yield-2": yields[1::4],
    "both-1": stops[2::4] + yields[2::4], "both-2": stops[3::4] + yields[3::4],
}  # fmt: skip

network = nn.Sequential(
    nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(0.25), nn.Linear(64, 2),
)  # fmt: skip
sites = {car: TorchObjective(network, nn.CrossEntropyLoss(), tensors(own)) for car, own in cars.items()}
result = gradmesh.fit(sites, seed=seed)

X, y = tensors(held_out)
right = int((result.module(X).argmax(dim=1) == y).sum())
print(result)
print(f"{right} of {len(y)} images from {len(held_out)} held-out tracks are right: {right / len(y):.1%}")
