"""`auto` against other libraries' maps, on 100 ImageNet pictures and three classifiers.

IMAGENET names the folder of EliSchwartz/imagenet-sample-images, on which each CAM's layer and the
best two CAMs are chosen. RISE gets every fourth test picture, and the other slow peers every
tenth. Everything runs on one thread: about four hours in bfloat16, and four times as long on a
processor without it.
"""

import os
from functools import partial
from itertools import product
from pathlib import Path

import map_peers
import pandas as pd
import torch
from common import cached, data_folder, map_table, report

import xailab as xl
from xailab.models.borrowing import has_bfloat16

MODELS = {
    "resnet": ("resnet50.a1_in1k", ["layer4", "layer3"]),
    "swin": (
        "swin_tiny_patch4_window7_224.ms_in1k",
        ["norm", "layers.3.blocks.1.norm1", "layers.2"],
    ),
    "vit": (
        "google/vit-base-patch16-224",
        [f"vit.layers.{n}.layernorm_before" for n in (11, 9, 7)],
    ),
}
CAMS = ("GradCAM", "GradCAMPlusPlus", "LayerCAM", "GradCAMElementWise", "HiResCAM", "FinerCAM")
PASSES = 32


def ours(method, model, inputs, index):
    return xl.saliency(model, inputs, index, method, progress=False).maps[0]


def shap_bpt(model, inputs, index):
    def through(masks):
        return model.probabilities(model.logits(inputs * torch.tensor(masks)[:, None]))[:, index]

    return map_peers.shap_bpt(through, model.inputs_and_pictures(inputs)[1][0].numpy(), PASSES)


OURS = {"auto": partial(ours, "auto"), "blob": partial(ours, "centred")}
RISE = {"RISE": lambda model, inputs, index: map_peers.rise(model, inputs[0], index)}
SLOW_PEERS = {
    "captum IG": partial(map_peers.integrated_gradients, steps=14),
    "captum Occlusion": partial(map_peers.occlusion, positions=6),
    "shap-bpt": shap_bpt,
}


def scored(key, model, files, methods, metrics):
    rows = []
    for file, (method, make) in product(files, methods.items()):
        inputs, name = model.inputs(file), f"{key}/{method}/{file.stem}"
        index = int(cached(f"{key}/class/{file.stem}", partial(predicted, model, inputs))["index"])
        drawn = cached(name, lambda make=make, x=inputs, c=index: {"map": make(model, x, c)})
        score = partial(xl.cam_metrics, model, drawn["map"], inputs, index, metrics=metrics)
        scores = cached(f"{name} scores", lambda score=score: dict(score().iloc[0]))
        row = {
            name: float(value) for name, value in (scores | {"seconds": drawn["seconds"]}).items()
        }
        rows.append(row | {"case": file.stem, "method": method})
    return pd.DataFrame(rows)


def predicted(model, inputs):
    return {"index": model.predict(inputs).argmax()}


def loaded(key):
    model = xl.load_classifier(MODELS[key][0])
    dtype = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
    model.module.to(dtype, memory_format=torch.channels_last)
    return model


def on_test_pictures(key, model, *runs):
    """`runs` are (step, methods): the methods get every step-th picture."""
    files = sorted(data_folder("imagenet_sample").glob("*.jpg"))
    tables = [scored(key, model, files[::step], run, ["gap", "ROAD"]) for step, run in runs]
    return map_table(pd.concat(tables))


def against_peers(key):
    model, layers = loaded(key), MODELS[key][1]
    cams = {f"{cam} at {at}": partial(map_peers.cam, cam, at) for cam, at in product(CAMS, layers)}
    cams["Shapley-CAM"] = partial(ours, "shapley")
    tuning = sorted(Path(os.environ["IMAGENET"]).glob("*.JPEG"))[5::100]
    ranked = scored(key, model, tuning, cams, ["gap"]).groupby("method")["gap"].mean()
    print(ranked.sort_values().round(3).to_string(), flush=True)
    methods = OURS | {best: cams[best] for best in ranked.nlargest(2).index}
    report(f"maps-{key}", on_test_pictures(key, model, (1, methods), (10, SLOW_PEERS)))


def against_rise(key):
    report(f"maps-{key}-rise", on_test_pictures(key, loaded(key), (4, OURS | RISE)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for compare, key in product((against_peers, against_rise), MODELS):
        compare(key)
