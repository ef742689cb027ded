"""The least work there is: decoding each file, and one pass of the model. floor.py FOLDER RUN"""

import sys
from pathlib import Path

import numpy as np

from aptos.base.work import in_threads
from aptos.imaging.decode import decode
from aptos.imaging.preprocess import HEADROOM
from aptos.inference.engines import load_engine
from aptos.runs.card import read_run

ensemble = read_run(sys.argv[2]).ensembles[0]
engine, size = load_engine(ensemble, ensemble.models[0], "onnx"), ensemble.preprocessing.size
batch = np.full((1, size, size, 3), 128, np.uint8)


def work(path):
    decode(path.read_bytes(), HEADROOM * size)
    return engine(batch)["score"]


print(len(list(in_threads(work, Path(sys.argv[1]).iterdir()))))
