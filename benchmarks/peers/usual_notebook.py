"""The peer that most Kaggle notebooks are: a threshold crop, Ben Graham's filter, Keras `predict`.

usual_notebook.py FOLDER OUT SIZE VIEWS DEEPEST_STRIDE     grades
usual_notebook.py FOLDER OUT SIZE                          only writes the crops, on every core
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def crop(path, size):
    image = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
    lit = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) > 7
    image = cv2.resize(image[np.ix_(lit.any(1), lit.any(0))], (size, size))
    return cv2.addWeighted(image, 4, cv2.GaussianBlur(image, (0, 0), 10), -4, 128)


def write_crops(paths, out, size):
    Path(out).mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda path: cv2.imwrite(f"{out}/{path.stem}.png", crop(path, size)), paths))


def grade(paths, out, size, views, stride):
    import keras
    import pandas as pd

    backbone = keras.applications.EfficientNetV2B0(
        include_top=False, weights=None, input_shape=(size, size, 3)
    )
    last = {"8": "block3b_add", "16": "block5e_add", "32": "top_activation"}[stride]
    pooled = keras.layers.GlobalAveragePooling2D()(backbone.get_layer(last).output)
    model = keras.Model(backbone.input, keras.layers.Dense(1)(pooled))
    images = np.stack([crop(path, size) for path in paths])
    flips = [(), (2,), (1,), (1, 2)][: int(views)]
    scores = np.mean([model.predict(np.flip(images, axes), verbose=0) for axes in flips], axis=0)
    pd.DataFrame({"image": paths, "score": scores[:, 0]}).to_csv(out, index=False)


if __name__ == "__main__":
    folder, out, size, *model = sys.argv[1:]
    (grade if model else write_crops)(sorted(Path(folder).iterdir()), out, int(size), *model)
