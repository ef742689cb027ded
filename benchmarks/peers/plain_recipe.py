"""The recipe that a PyTorch user would start from: plain_recipe.py SPLIT_CSV IMAGES SEED EPOCHS

It takes a run's split.csv, so that both validate on the same images, and prints each epoch's
validation kappa with the seconds since the imports ended.
"""

import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import timm
import torch
from sklearn.metrics import cohen_kappa_score
from torchvision.transforms import v2

BATCH = 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BFLOAT16 = DEVICE == "cuda" or "avx512_bf16" in Path("/proc/cpuinfo").read_text()
AUGMENT = v2.Compose(
    [
        v2.RandomHorizontalFlip(),
        v2.RandomAffine(180, scale=(0.9, 1.15), interpolation=v2.InterpolationMode.BILINEAR),
        v2.ColorJitter(0.2, 0.2, 0.2),
    ]
)


def crop(path):
    """The retina's ellipse, made round."""
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    contours, _ = cv2.findContours(np.uint8(image.max(axis=2) > 15), 0, cv2.CHAIN_APPROX_NONE)
    x, y = max(contours, key=len)[:, 0].T.astype(float)
    free = (x > x.min() + 1) & (x < x.max() - 1) & (y > y.min() + 1) & (y < y.max() - 1)
    x, y = x[free], y[free]
    a, b, c, d = np.linalg.lstsq(np.stack([y * y, x, y, x**0], axis=1), -x * x)[0]
    square = b * b / 4 + c * c / (4 * a) - d
    if a > 0 and square > 0:
        across, down = 112 / np.sqrt([square, square / a])
        move = [[across, 0, 112 + across * b / 2], [0, down, 112 + down * c / (2 * a)]]
        image = cv2.warpAffine(image, np.array(move), (224, 224))
    return torch.from_numpy(cv2.resize(image, (224, 224))).permute(2, 0, 1)


class AugmentedCrops(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        image, grade = super().__getitem__(index)
        return AUGMENT(image), grade


def main(split, images, seed, epochs):
    started = time.perf_counter()
    torch.manual_seed(int(seed))
    table = pd.read_csv(split)
    crops = torch.stack([crop(Path(images, name)) for name in table["image"]])
    grades = torch.tensor(table["grade"].to_numpy("float32"))
    training, validation = (
        torch.tensor(np.flatnonzero(table["used_for"] == use)) for use in ("training", "validation")
    )
    model = timm.create_model("tf_efficientnetv2_b0.in1k", pretrained=True, num_classes=1)
    torch.nn.init.normal_(model.classifier.weight, std=0.01)
    model = model.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = len(training) // BATCH
    # On a CPU, workers would only compete with the model for the cores.
    workers = len(os.sched_getaffinity(0)) if DEVICE == "cuda" else 0
    loader = torch.utils.data.DataLoader(
        AugmentedCrops(crops[training], grades[training]),
        BATCH,
        shuffle=True,
        drop_last=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 7e-4, int(epochs) * steps)

    def score(batch):
        batch = batch.to(DEVICE, non_blocking=True).contiguous(memory_format=torch.channels_last)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=BFLOAT16):
            return model((batch / 255 - 0.45) / 0.225)[:, 0].float()

    for _ in range(int(epochs)):
        model.train()
        for batch, targets in loader:
            scores = score(batch)
            optimizer.zero_grad()
            torch.nn.functional.smooth_l1_loss(scores, targets.to(DEVICE)).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.inference_mode():
            scores = torch.cat([score(crops[rows]) for rows in validation.split(BATCH)])
        guesses = scores.round().clip(0, 4).cpu()
        kappa = cohen_kappa_score(grades[validation], guesses, labels=range(5), weights="quadratic")
        print(f"{time.perf_counter() - started:.0f} s: kappa {kappa:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
