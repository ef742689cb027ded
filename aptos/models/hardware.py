"""The devices that Keras's backend can use."""

import keras

from aptos.base.cache_directory import get_cache_directory

# NVIDIA's compute capability from which a GPU has bfloat16 tensor cores.
MIN_BFLOAT16_CAPABILITY = 8


def backend() -> str:
    return str(keras.backend.backend())


def device_names() -> tuple[list[str], bool]:
    """Every GPU, or else the CPU, and whether they are GPUs."""
    if backend() == "tensorflow":
        import tensorflow as tf

        gpus = tf.config.list_logical_devices("GPU")
        return [one.name for one in gpus or tf.config.list_logical_devices("CPU")], bool(gpus)
    if backend() == "jax":
        names = keras.distribution.list_devices()
        return names, not names[0].startswith("cpu")
    import torch

    return ["torch"], torch.cuda.is_available()  # Keras drives one device there.


def has_gpu() -> bool:
    return device_names()[1]


def gpus_support_bfloat16() -> bool:
    """Return whether there are GPUs, and all of them compute in bfloat16 natively."""
    if backend() == "tensorflow":
        import tensorflow as tf

        gpus = tf.config.get_visible_devices("GPU")
        details = map(tf.config.experimental.get_device_details, gpus)
        versions = [detail.get("compute_capability", (0,))[0] for detail in details]
    elif backend() == "jax":
        import jax

        capabilities = (getattr(device, "compute_capability", "0") for device in jax.devices())
        versions = [int(text.split(".")[0]) if text[0].isdigit() else 0 for text in capabilities]
    else:
        import torch

        versions = [torch.cuda.get_device_capability()[0]] if torch.cuda.is_available() else []
    return min(versions, default=0) >= MIN_BFLOAT16_CAPABILITY


def enable_compilation_cache() -> None:
    """Keep what JAX compiles for a GPU on disk, for later folds and runs."""
    if backend() == "jax" and has_gpu():
        import jax
        from jax.experimental.compilation_cache import compilation_cache

        if not jax.config.jax_compilation_cache_dir:
            compilation_cache.set_cache_dir(str(get_cache_directory() / "jax"))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            compilation_cache.reset_cache()


def on_tensorflows_cpu() -> bool:
    """Asking does not start TensorFlow, after which its threads could no longer be set."""
    if backend() != "tensorflow":
        return False
    import tensorflow as tf

    virtual = tf.config.get_logical_device_configuration(tf.config.list_physical_devices("CPU")[0])
    return len(virtual or ()) <= 1 and not tf.config.get_visible_devices("GPU")


def release_memory() -> None:
    """Let go of the models that are no longer in use, and of what was compiled for them."""
    keras.utils.clear_session(free_memory=True)
    if backend() == "jax":
        import jax

        jax.clear_caches()
    elif backend() == "torch":
        import torch

        torch.cuda.empty_cache()
