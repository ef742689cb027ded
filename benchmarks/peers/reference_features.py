"""Write timm's own features for a fixed picture, which the tests hold our backbones to.

.venv-peers/bin/python benchmarks/peers/reference_features.py > tests/timm_features.json
"""

import json

import numpy as np
import timm
import torch

MODELS = {
    "efficientnetv2_b0": "tf_efficientnetv2_b0.in1k",
    "efficientnetv2_s": "tf_efficientnetv2_s.in21k_ft_in1k",
    "timm/resnet18.a1_in1k": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "convnext_tiny": "convnext_tiny.fb_in22k_ft_in1k",
}

picture = np.random.RandomState(0).randint(0, 256, (1, 12, 12, 3)).repeat(8, 1).repeat(8, 2)
features = {}
for name, source in MODELS.items():
    model = timm.create_model(source, pretrained=True).eval()
    scaled = (picture / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        output = model.forward_features(torch.tensor(scaled).float().permute(0, 3, 1, 2))
    features[name] = [round(value, 6) for value in output[0].mean((1, 2))[::8].tolist()]
print(json.dumps(features))
