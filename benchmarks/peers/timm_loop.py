"""The peer that a PyTorch user would write: timm_loop.py FOLDER OUT SIZE VIEWS DEEPEST_STRIDE"""

import csv
import os
import sys
from pathlib import Path

import cv2
import timm
import torch


class Photographs(torch.utils.data.Dataset):
    def __init__(self, paths, size):
        self.paths, self.size = paths, size

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = cv2.resize(cv2.imread(self.paths[index]), (self.size, self.size))
        return torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))


def cut_network(stride):
    """Cut at the same depth as ours. The weights' values do not change the time."""
    stage = {"8": 2, "16": 3, "32": 4}[stride]
    backbone = timm.create_model("tf_efficientnetv2_b0", features_only=True, out_indices=[stage])
    backbone.blocks = backbone.blocks[: backbone.feature_info.get("stage")[0]]
    head = torch.nn.Linear(backbone.feature_info.channels()[0], 1)
    return backbone.eval().to(memory_format=torch.channels_last), head


def main(folder, out, size, views, stride):
    cv2.setNumThreads(0)
    torch.multiprocessing.set_start_method("fork")  # Its fastest.
    paths = sorted(Path(folder).iterdir())
    workers = len(os.sched_getaffinity(0)) if len(paths) > 16 else 0
    loader = torch.utils.data.DataLoader(Photographs(paths, int(size)), 16, num_workers=workers)
    backbone, head = cut_network(stride)
    scores = []
    with torch.inference_mode():
        for batch in loader:
            batch = (batch.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
            flips = [[], [3], [2], [2, 3]][: int(views)]
            passes = [head(backbone(batch.flip(axes))[0].mean((2, 3))) for axes in flips]
            scores += torch.cat(passes, 1).mean(1).tolist()
    with open(out, "w", newline="") as file:
        csv.writer(file).writerows(zip(paths, scores, strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
