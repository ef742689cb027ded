"""Rebuilding a stored model. Weights alone load across Keras versions; a `.keras` file does not."""

from aptos.models.backbones import build_backbone, fold_in_rescaling
from aptos.models.head import Network, add_head
from aptos.models.initialization import skip_kernel_initialization
from aptos.runs.card import Ensemble, StoredModel


def rebuild(ensemble: Ensemble, stored: StoredModel) -> Network:
    path = stored.checked_weights()
    with skip_kernel_initialization():
        backbone = build_backbone(ensemble.architecture.backbone, ensemble.preprocessing.size)
        network = add_head(backbone, ensemble.architecture)
    network.model.load_weights(path)
    if stored.rescaled:
        fold_in_rescaling(network.model)
    return network
