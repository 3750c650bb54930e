"""Runs big_vision's own `pp` ops on TensorFlow, from a checkout of big_vision.

Needs tensorflow-cpu, jax, flax, einops and ml_collections.
"""

import importlib
import sys
import types
from pathlib import Path
from typing import Any

import tensorflow as tf


def transform(image: Any, matrix: Any) -> Any:
    """tensorflow_addons, which randaug imports, is discontinued. Its warps call this kernel."""
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=tf.convert_to_tensor(matrix, tf.float32)[None],
        output_shape=tf.shape(image)[:2],
        fill_value=0.0,
        interpolation="NEAREST",
    )[0]


def translate(image: Any, offset: Any) -> Any:
    return transform(image, [1.0, 0.0, -offset[0], 0.0, 1.0, -offset[1], 0.0, 0.0])


def rotate(image: Any, radians: Any) -> Any:
    bottom, right = tf.unstack(tf.cast(tf.shape(image)[:2] - 1, tf.float32))
    sin, cos = tf.sin(radians), tf.cos(radians)
    across = (right - (cos * right - sin * bottom)) / 2
    down = (bottom - (sin * right + cos * bottom)) / 2
    return transform(image, [cos, -sin, across, sin, cos, down, 0.0, 0.0])


def load(checkout: Path) -> None:
    """Makes big_vision importable, and registers its ops."""
    sys.path.insert(0, str(checkout))
    addons: Any = types.ModuleType("tensorflow_addons")
    addons.image = types.SimpleNamespace(transform=transform, translate=translate, rotate=rotate)
    sys.modules["tensorflow_addons"] = addons
    for module in ("ops_general", "ops_image", "archive.randaug"):
        importlib.import_module(f"big_vision.pp.{module}")


def preprocess(pp: str) -> Any:
    """The function that applies `pp` to a dictionary of tensors."""
    return importlib.import_module("big_vision.pp.builder").get_preprocess_fn(pp, log_data=False)
