"""`auto` against other libraries' maps, on 100 ImageNet pictures and three classifiers.

IMAGENET names the folder of EliSchwartz/imagenet-sample-images, on which each CAM's layer and the
best two CAMs are chosen. RISE gets every fourth test picture, and the other slow peers every
tenth. Everything runs on one thread in bfloat16, and takes about four hours.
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
    model.module.to(torch.bfloat16, memory_format=torch.channels_last)
    return model


def table_of(key):
    model, layers = loaded(key), MODELS[key][1]
    cams = {f"{cam} at {at}": partial(map_peers.cam, cam, at) for cam, at in product(CAMS, layers)}
    cams["Shapley-CAM"] = partial(ours, "shapley")
    tuning = sorted(Path(os.environ["IMAGENET"]).glob("*.JPEG"))[5::100]
    ranked = scored(key, model, tuning, cams, ["gap"]).groupby("method")["gap"].mean()
    print(ranked.sort_values().round(3).to_string(), flush=True)

    files, metrics = sorted(data_folder("imagenet_sample").glob("*.jpg")), ["gap", "ROAD"]
    methods = {"auto": partial(ours, "auto"), "blob": partial(ours, "centred")}
    methods |= {best: cams[best] for best in ranked.nlargest(2).index}
    runs = ((files, methods), (files[::10], SLOW_PEERS), (files[::4], RISE))
    return map_table(pd.concat(scored(key, model, *run, metrics) for run in runs))


if __name__ == "__main__":
    torch.set_num_threads(1)
    report("classifier_maps", pd.concat({key: table_of(key) for key in MODELS}, names=["model"]))
