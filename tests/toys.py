"""Small scenes, detectors and classifiers whose right answers are known."""

import os
import time

import numpy as np
import pytest
import timm
import torch

import xailab as xl
from xailab.datasets import Pedestrian, Pedestrians
from xailab.models.classifiers.preprocess import Preprocess

BOX = (20, 10, 40, 70)
NAMES = ("face", "torso", "left leg")
WEIGHTS = np.array([0.2, 0.5, 0.1])
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def scene(seed=0, names=NAMES):
    """A red figure of three 20 px blocks on a background with no red in it."""
    image = np.random.default_rng(seed).integers(0, 100, (80, 60, 3), np.uint8)
    image[..., 0] = 0
    image[10:70, 20:40] = (250, 0, 0)
    labels = np.full((80, 60), -1)
    labels[10:70, 20:40] = np.arange(60)[:, None] // 20
    return image, xl.Regions(labels, names)


def redness(image):
    return image[10:70, 20:40, 0].reshape(3, -1).mean(1) / 250


def additive(image):
    """q = 0.1 + WEIGHTS @ presence. Inpainting adds at most a trace of red."""
    return [BOX], [0.1 + WEIGHTS @ redness(image)]


def explain(detector=additive, names=NAMES, **options):
    image, regions = scene(names=names)
    options = {"regions": regions, "fill": "image-noise"} | options
    return xl.explain_detection(detector, image, BOX, **options)


def crowd(count):
    scenes = (scene(seed) for seed in range(count))
    people = (Pedestrian(f"p{n}", image, BOX, regions=r) for n, (image, r) in enumerate(scenes))
    return Pedestrians("toys", tuple(people))


class Counting:
    def __init__(self, function=additive):
        self.function, self.seen = function, []

    def __call__(self, image):
        self.seen.append(image.tobytes())
        return self.function(image)


class Logging:
    """A slow detector that appends a line for each of its calls, from whichever process."""

    def __init__(self, file, delay=0.02):
        self.file, self.delay = file, delay

    def __call__(self, image):
        time.sleep(self.delay)
        with open(self.file, "a") as log:
            log.write(f"{image[:4, :4].tobytes().hex()} {os.getpid()} {id(self)}\n")
        return additive(image)


TINY_SWIN = {"embed_dim": 12, "depths": (1, 1, 1, 1), "num_heads": (1, 2, 2, 4)}


def tiny_swin(classes=6, size=(64, 64)):
    torch.manual_seed(0)
    options = {"num_classes": classes, "img_size": size, "window_size": 2, **TINY_SWIN}
    module = timm.create_model("swin_tiny_patch4_window7_224", **options).eval()
    torch.nn.init.normal_(module.head.fc.weight, std=0.4)
    return module


def tiny_classifier(class_names=None):
    preprocess = Preprocess((64, 64), (0.5, 0.4, 0.3), (0.2, 0.25, 0.3))
    return xl.load_classifier(tiny_swin(), preprocess=preprocess, class_names=class_names)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))
