"""The backbones that have pretrained weights, for checking a name without Keras or a network."""

from difflib import get_close_matches

from aptos.base.errors import InputError
from aptos.models.published import SHORT_NAMES, cached_weights, published

_EFFICIENTNET_TAGS = "in1k in21k in21k_ft_in1k"
_RESNET_TAGS = "a1_in1k a2_in1k a3_in1k tv_in1k gluon_in1k"
_SEMI_SUPERVISED_TAGS = "fb_ssl_yfcc100m_ft_in1k fb_swsl_ig1b_ft_in1k"
_CONVNEXT_TAGS = "fb_in1k fb_in22k fb_in22k_ft_in1k fb_in22k_ft_in1k_384 dinov3_lvd1689m"
_SMALL_CONVNEXT_TAGS = f"{_CONVNEXT_TAGS} in12k in12k_ft_in1k in12k_ft_in1k_384 eupe_lvd1689m"
# Each network's pretrained tags, as of timm 1.1.
TIMM_TAGS = {
    **{f"tf_efficientnetv2_b{size}": "in1k" for size in range(3)},
    **{f"tf_efficientnetv2_{size}": _EFFICIENTNET_TAGS for size in ("b3", "s", "m", "l")},
    "resnet18": f"{_RESNET_TAGS} {_SEMI_SUPERVISED_TAGS}",
    "resnet34": f"{_RESNET_TAGS} bt_in1k ra4_e3600_r224_in1k",
    "resnet50": f"{_RESNET_TAGS} {_SEMI_SUPERVISED_TAGS} a1h_in1k b1k_in1k b2k_in1k c1_in1k "
    "c2_in1k d_in1k ram_in1k am_in1k ra_in1k bt_in1k tv2_in1k bamboo",
    **{f"resnet{depth}": f"{_RESNET_TAGS} a1h_in1k tv2_in1k" for depth in (101, 152)},
    "convnext_atto": "d2_in1k",
    "convnext_femto": "d1_in1k",
    "convnext_pico": "d1_in1k",
    "convnext_nano": "d1h_in1k in12k in12k_ft_in1k r384_in12k r384_in12k_ft_in1k r384_ad_in12k",
    "convnext_tiny": _SMALL_CONVNEXT_TAGS,
    "convnext_small": _SMALL_CONVNEXT_TAGS,
    "convnext_base": f"{_CONVNEXT_TAGS} eupe_lvd1689m clip_laion2b clip_laion2b_augreg "
    "clip_laion2b_augreg_ft_in1k clip_laion2b_augreg_ft_in12k clip_laion2b_augreg_ft_in12k_in1k "
    "clip_laion2b_augreg_ft_in12k_in1k_384 clip_laiona clip_laiona_320 clip_laiona_augreg_320 "
    "clip_laiona_augreg_ft_in1k_384",
    "convnext_large": _CONVNEXT_TAGS,
}
TIMM_MODELS = [f"{network}.{tag}" for network, tags in TIMM_TAGS.items() for tag in tags.split()]
KERAS_APPLICATIONS = [
    *(f"ConvNeXt{size}" for size in ("Tiny", "Small", "Base", "Large", "XLarge")),
    *(f"DenseNet{depth}" for depth in (121, 169, 201)),
    *(f"EfficientNetB{size}" for size in range(8)),
    *(f"EfficientNetV2{size}" for size in ("B0", "B1", "B2", "B3", "S", "M", "L")),
    *(f"MobileNet{version}" for version in ("", "V2", "V3Small", "V3Large")),
    *(f"ResNet{depth}{version}" for depth in (50, 101, 152) for version in ("", "V2")),
    *("InceptionResNetV2", "InceptionV3", "NASNetLarge", "NASNetMobile"),
    *("VGG16", "VGG19", "Xception"),
]


def check_backbone_exists(name: str, has_weights_file: bool) -> None:
    """Raise `InputError` unless the backbone `name` can be built and has weights to start from."""
    source = published(name)
    if name in KERAS_APPLICATIONS or (
        source and (has_weights_file or source.model in TIMM_MODELS or cached_weights(name))
    ):
        return
    similar_names = get_close_matches(name, [*SHORT_NAMES, *TIMM_MODELS, *KERAS_APPLICATIONS])
    message = f"model.backbone {name!r} does not exist. "
    message += f"Try {', '.join(similar_names or SHORT_NAMES)}."
    if source:
        message += " For weights that timm published more recently, pass --set weights=FILE."
    raise InputError(message)
