"""timm's rows of `make bench-gpu`: python -m benchmarks.peers.timm_pace FOLDER SIZE SECONDS"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.common import row
from benchmarks.pace import BATCH, pace

if not find_spec("timm"):
    row("timm", "not installed: --peers names a Python that has it")
    sys.exit()

import cv2
import torch

from benchmarks.peers.plain_recipe import AUGMENT
from benchmarks.peers.timm_loop import Photographs, cut_network

folder, size, seconds = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
cv2.setNumThreads(0)
torch.multiprocessing.set_start_method("fork")
backbone, head = cut_network("16")
backbone, head = backbone.to(device, memory_format=torch.channels_last), head.to(device)
# The same early stages are frozen as in ours.
backbone.train()
for part in (backbone.conv_stem, backbone.bn1, backbone.blocks[:3]):
    part.requires_grad_(False).eval()
optimizer = torch.optim.AdamW([*backbone.parameters(), *head.parameters()])
has_bfloat16 = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
precision = torch.bfloat16 if has_bfloat16 else torch.float16
scaler = torch.amp.GradScaler(enabled=device == "cuda" and not has_bfloat16)
noise = torch.randint(256, (BATCH, size, size, 3), dtype=torch.uint8)


class Augmented(Photographs):
    def __getitem__(self, index):
        return AUGMENT(super().__getitem__(index).permute(2, 0, 1)).permute(1, 2, 0)


def loader(kind, name, repeats=1):
    files, workers = repeats * sorted((folder / name).iterdir()), len(os.sched_getaffinity(0))
    options = {"num_workers": workers, "persistent_workers": True, "pin_memory": device == "cuda"}
    return torch.utils.data.DataLoader(kind(files, size), BATCH, **options), len(files)


def scores(images):
    batch = (images.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
    return head(backbone(batch)[0].mean((2, 3)))[:, 0]


def train(images):
    with torch.autocast(device, precision, enabled=device == "cuda"):
        found = scores(images).float()
    loss = torch.nn.functional.smooth_l1_loss(found, torch.rand_like(found))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


@torch.inference_mode()
def grade(images):
    return scores(images).cpu()


pace("timm, training on one batch", lambda: train(noise), BATCH, seconds)
batches, count = loader(Augmented, "train_images", repeats=1 if seconds < 1 else 8)
pace("timm, training with augmentation", lambda: list(map(train, batches)), count, seconds)
backbone.eval()
pace("timm, the pass alone", lambda: grade(noise), BATCH, seconds)
batches, count = loader(Photographs, "camera")
pace("timm, grading camera JPEGs", lambda: list(map(grade, batches)), count, seconds)
