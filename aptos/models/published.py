"""The backbones whose weights come from Hugging Face. This is the only use of the network."""

import re
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from aptos.base.errors import JobError

FILE = "model.safetensors"
# The mean and the deviation that a set of weights expects of each channel.
Statistics = tuple[tuple[float, ...], tuple[float, ...]]
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CENTRED = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
CLIP = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
TIMM_NAME = re.compile(
    r"(?:timm/)?(?P<model>(?P<network>tf_efficientnetv2_(b[0-3]|[sml])|resnet(18|34|50|101|152)"
    r"|convnext_(atto|femto|pico|nano|tiny|small|base|large))\.\w+)(@(?P<revision>[0-9a-f]{40}))?"
)
SHORT_NAMES = {
    **{f"efficientnetv2_b{size}": f"tf_efficientnetv2_b{size}.in1k" for size in range(4)},
    **{f"efficientnetv2_{size}": f"tf_efficientnetv2_{size}.in21k_ft_in1k" for size in "sml"},
    "resnet50": "resnet50.a1_in1k",
    "convnext_tiny": "convnext_tiny.fb_in22k_ft_in1k",
}
REVISIONS = {
    "tf_efficientnetv2_b0.in1k": "30b1df5883752d711e047538d9b01db797782818",
    "tf_efficientnetv2_s.in21k_ft_in1k": "ea9abc143ea2b9d8e1ec1de277bce02149b9cf0e",
    "tf_efficientnetv2_m.in21k_ft_in1k": "631698f40fee81ab20478c0724337f1b21c06b28",
    "resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "convnext_tiny.fb_in22k_ft_in1k": "bc48a87f119bae1b06418f5340bfa97ef75d4609",
}


@dataclass(frozen=True)
class Published:
    """`model` is timm's name for the weights, and `network` the part of it before the dot."""

    model: str
    network: str
    revision: str

    @property
    def repository(self) -> str:
        return f"timm/{self.model}"

    @property
    def statistics(self) -> Statistics:
        """From the name alone, so that a model is rebuilt without the network."""
        if re.search(r"efficientnetv2_([sml]\.|b3\.in21k)|\.ra4_", self.model):
            return CENTRED
        return CLIP if ".clip_" in self.model else IMAGENET


def published(name: str) -> Published | None:
    """None unless this is a short name, or timm's name for weights of a network that we build."""
    if (found := TIMM_NAME.fullmatch(SHORT_NAMES.get(name, name))) is None:
        return None
    revision = found["revision"] or REVISIONS.get(found["model"], "main")
    return Published(found["model"], found["network"], revision)


def cached_weights(name: str) -> Path | None:
    source = published(name)
    cached = source and try_to_load_from_cache(source.repository, FILE, revision=source.revision)
    return Path(cached) if isinstance(cached, str) else None


def download_weights(name: str) -> Path:
    source = published(name)
    assert source
    try:
        return cached_weights(name) or Path(
            hf_hub_download(source.repository, FILE, revision=source.revision, token=False)
        )
    except Exception as error:  # The client raises errors of its own and of its HTTP library.
        raise JobError(
            f"Could not download {source.repository} from Hugging Face: {error}\n"
            f"Get its {FILE} another way and pass --set weights=FILE."
        ) from error
