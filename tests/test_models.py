import json

import huggingface_hub
import keras
import numpy as np
import pytest

from aptos import Grader, InputError
from aptos.base.errors import JobError
from aptos.base.files import digest
from aptos.base.grades import LESIONS
from aptos.imaging.crop_settings import Preprocessing
from aptos.imaging.normalize import normalize
from aptos.imaging.preprocess import preprocess
from aptos.models import published
from aptos.models.backbones import build_backbone
from aptos.models.head import add_head, grading_model
from aptos.models.losses import OUTPUTS, lesion_loss, oedema_loss
from aptos.models.weights import pretrained_backbone
from aptos.runs.architecture import Architecture
from aptos.runs.card import Ensemble, Run, StoredModel
from aptos.runs.decision import HALVES, Decision
from aptos.runs.folder import RunFolder
from aptos.runs.seen import as_seen, write_seen
from aptos.training.export import export_run
from tests.helpers import ROOT, drawn

TIMM = json.loads((ROOT / "tests" / "timm_features.json").read_text())
PICTURE = (
    np.random.RandomState(0)
    .randint(0, 256, (1, 12, 12, 3))
    .repeat(8, 1)
    .repeat(8, 2)
    .astype("float32")
)


@pytest.mark.parametrize("name", TIMM)
def test_loaded_weights_reproduce_the_publishers_features(name):
    features = np.array(pretrained_backbone(name, 96).model(PICTURE))[0].mean(axis=(0, 1))[::8]
    assert features == pytest.approx(TIMM[name], abs=2e-4, rel=1e-4)


def test_a_failed_download_is_an_error(monkeypatch):
    def offline(*_, **__):
        raise huggingface_hub.errors.LocalEntryNotFoundError("offline")

    monkeypatch.setattr(published, "cached_weights", lambda _: None)
    monkeypatch.setattr(published, "hf_hub_download", offline)
    with pytest.raises(JobError, match="Could not download"):
        pretrained_backbone("efficientnetv2_b0", 64)


def test_the_wrong_file_or_name_is_refused():
    with pytest.raises(InputError, match="does not hold timm's weights"):
        pretrained_backbone("efficientnetv2_b0", 64, str(published.download_weights("resnet50")))
    with pytest.raises(InputError, match="efficientnetv2_b0"):
        pretrained_backbone("efficientnet", 64)


def test_a_keras_application_gets_its_own_weights_and_preprocessing(tmp_path):
    original = keras.applications.VGG16(include_top=False, weights=None, input_shape=(96, 96, 3))
    original.save_weights(tmp_path / "vgg.weights.h5")
    expected = original(keras.applications.vgg16.preprocess_input(PICTURE.copy()))
    found = pretrained_backbone("VGG16", 96, str(tmp_path / "vgg.weights.h5")).model(PICTURE)
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    "name", ["resnet50", "convnext_tiny", "VGG16", "Xception", "InceptionV3", "EfficientNetB0"]
)
def test_other_backbones_export_to_onnx(name, tmp_path):
    keras.utils.set_random_seed(0)
    architecture, folder = Architecture(name, strides=(8,), width=8), RunFolder(tmp_path)
    model = add_head(build_backbone(name, 96), architecture).model
    eyes = [drawn(index) for index in range(5)]
    crops = np.float32([normalize(preprocess(eye, [96]).crops[96], "graham") for eye in eyes])
    # With its first statistics a random network gives every image the same score.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(crops, training=True)
    logits = model.get_layer("head_logits")
    logits.kernel.assign(np.abs(logits.kernel) * 50)
    model.save_weights(folder.weights("fold0"))
    stored = StoredModel(folder, "fold0", digest(folder.weights("fold0").read_bytes()))
    write_seen(folder.seen, seen := as_seen([], []))
    ensemble = Ensemble(Preprocessing(96), architecture, 1, (stored,))
    export_run(Run(folder, (ensemble,), Decision(HALVES, 1, 0, [0] * 101, 1), seen))
    results = list(map(Grader.load(tmp_path).grade, eyes))
    expected = grading_model(model, "ordinal")(crops)
    assert np.ptp(expected["score"]) > 0.02
    assert [one.row["score"] for one in results] == pytest.approx(expected["score"], abs=1e-3)
    evidence = np.array(expected["evidence"])
    assert np.array([one.evidence for one in results]) == pytest.approx(
        evidence, abs=0.01 * float(evidence.max())
    )


@pytest.mark.parametrize("loss", OUTPUTS)
@pytest.mark.parametrize("grade", [0, 1.5, 4])
def test_each_loss_is_least_where_the_score_is_the_grade(loss, grade):
    import tensorflow as tf

    logits = tf.Variable([OUTPUTS[loss].start], dtype="float32")

    @tf.function
    def descend():
        for _ in tf.range(500):
            with tf.GradientTape() as tape:
                cost = OUTPUTS[loss].loss(tf.constant([[grade]], "float32"), logits)
            logits.assign_sub(tape.gradient(cost, logits))

    descend()
    assert float(OUTPUTS[loss].score(logits)[0]) == pytest.approx(grade, abs=0.05)


def test_the_evidence_adds_up_to_the_logits_and_stages_thaw_in_order():
    network = add_head(pretrained_backbone("efficientnetv2_b0", 96), Architecture(width=8))
    model = network.model
    evidence = grading_model(model, "ordinal")(PICTURE)["evidence"]
    assert evidence.shape == (1, 12, 12)
    assert np.sum(evidence) == pytest.approx(
        np.sum(model(PICTURE)["grade"]) - sum(OUTPUTS["ordinal"].start), abs=1e-4
    )
    thawed = []
    for part in ("head", "top", "all"):
        network.set_trainable(part)
        thawed.append({variable.path.split("/")[0] for variable in model.trainable_variables})
    assert all(name.startswith("head") for name in thawed[0])
    assert thawed[0] < thawed[1] < thawed[2]
    assert "stem_bn" in thawed[2] - thawed[1]


@pytest.mark.parametrize("downloaded", [True, False])
def test_keras_efficientnet_reloads_on_the_scale_that_it_trained_on(
    downloaded, tmp_path, monkeypatch
):
    file = str(tmp_path / "notop.weights.h5")
    options = {"include_top": False, "input_shape": (96, 96, 3)}
    keras.applications.EfficientNetB0(weights=None, **options).save_weights(file)
    monkeypatch.setattr("keras.src.utils.file_utils.get_file", lambda *_, **__: file)
    original = keras.applications.EfficientNetB0(weights="imagenet", **options)
    pretrained = pretrained_backbone("EfficientNetB0", 96, None if downloaded else file).model
    pretrained.save_weights(tmp_path / "saved.weights.h5")
    reloaded = build_backbone("EfficientNetB0", 96).model
    reloaded.load_weights(tmp_path / "saved.weights.h5")
    expected, *found = (
        np.array(keras.Model(model.input, model.get_layer("stem_conv").output)(PICTURE))
        for model in (original, pretrained, reloaded)
    )
    assert np.array(found) == pytest.approx(np.array([expected] * 2), abs=1e-4)


@pytest.mark.parametrize("size", [64, 65])
def test_the_stand_ins_and_the_optimizer_train_as_kerass_own_do(size):
    from aptos.models.stand_ins import with_stand_ins
    from aptos.training.optimizer import adamw, one_cycle

    def kerass(schedule, decay):
        optimizer = keras.optimizers.AdamW(schedule, weight_decay=decay)
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
        return optimizer

    layers, random = keras.layers, np.random.default_rng(0)
    images, targets = random.normal(2, 3, (8, size, size, 3)), random.normal(size=(8, 4))
    weights = []
    for wrap, optimizer in ((with_stand_ins, adamw), (lambda model: model, kerass)):
        keras.utils.set_random_seed(0)
        inputs = keras.Input((size, size, 3))
        x = layers.Rescaling([1, 0.5, 2], [0, 1, -1])(inputs)
        for conv, trainable in [
            (layers.Conv2D(4, 3, use_bias=False), False),
            (layers.Conv2D(5, 1, use_bias=False), True),
            (layers.DepthwiseConv2D(3, 2, "same", use_bias=False), True),
            (layers.Conv2D(4, 3, 2, use_bias=False), True),
            (layers.Conv2D(4, 1, activation="tanh"), False),
        ]:
            norm = layers.BatchNormalization(momentum=0.5, trainable=trainable)
            x = layers.Activation("swish")(norm(conv(x)))
            norm.set_weights(np.random.default_rng(1).uniform(0.5, 1.5, (4, x.shape[-1])))
        model = keras.Model(inputs, layers.GlobalAveragePooling2D()(x))
        (training := wrap(model)).compile(optimizer(one_cycle(0.02, 6, 2), 0.5), "mse")
        training.fit(images, targets, 4, epochs=3, verbose=0, shuffle=False)
        assert training.predict(images, verbose=0) == pytest.approx(
            np.array(model(images)), abs=1e-4
        )
        weights.append(np.concatenate([each.ravel() for each in model.get_weights()]))
    assert weights[0] == pytest.approx(weights[1], rel=5e-3, abs=1e-4)


def test_two_halves_answer_for_their_own_rows_and_share_their_weights():
    from aptos.training.replicas import in_halves

    inputs = keras.Input((4, 4, 3))
    maps = keras.layers.Conv2D(2, 1)(inputs)
    model = keras.Model(inputs, {"maps": maps, "mean": keras.layers.GlobalMaxPooling2D()(maps)})
    images = np.random.default_rng(0).integers(256, size=(6, 4, 4, 3), dtype=np.uint8)
    found, expected = (one.predict(images, verbose=0) for one in (in_halves(model), model))
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=1e-3)
    assert list(map(id, in_halves(model).trainable_variables)) == list(map(id, model.variables))


@pytest.mark.parametrize("loss", OUTPUTS)
def test_no_array_stands_beside_an_operator(loss, monkeypatch):
    """PyTorch refuses that for a tensor that is on a GPU or has a gradient."""

    def strict(operator):
        def checked(tensor, other):
            assert not isinstance(other, np.ndarray)
            return operator(tensor, other)

        return checked

    architecture = Architecture(strides=(8,), width=4, loss=loss, lesions=LESIONS, oedema=True)
    model = add_head(build_backbone("efficientnetv2_b0", 96), architecture).model
    grading, tensor = grading_model(model, loss), type(keras.ops.ones(1))
    for name in ("add", "sub", "mul", "truediv", "matmul", "pow"):
        for method in (f"__{name}__", f"__r{name}__"):
            monkeypatch.setattr(tensor, method, strict(getattr(tensor, method)))
    logits = model(PICTURE)
    results = [
        *grading(PICTURE).values(),
        OUTPUTS[loss].eye_loss(keras.ops.ones((1, 3)), logits["grade"]),
        lesion_loss(keras.ops.ones_like(logits["lesions"]), logits["lesions"]),
        oedema_loss(keras.ops.ones((1, 1)), logits["oedema"]),
    ]
    assert all(np.isfinite(each).all() for each in results)
