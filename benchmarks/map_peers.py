"""Other libraries' pixel maps, called as their own docs show."""

import numpy as np
import pytorch_grad_cam
import torch
from captum.attr import IntegratedGradients, Occlusion
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from smqtk_detection.interfaces.detect_image_objects import DetectImageObjects
from smqtk_image_io.bbox import AxisAlignedBoundingBox
from torchvision.ops import box_convert
from xaitk_saliency.impls.gen_classifier_conf_sal.rise_scoring import RISEScoring
from xaitk_saliency.impls.gen_object_detector_blackbox_sal.drise import DRISEStack
from xaitk_saliency.impls.perturb_image.rise import RISEGrid


def as_maps(output):
    """The reshape that pytorch-grad-cam asks of its users, for the three benchmarked models."""
    if output.ndim == 3:
        output = output[:, 1:].unflatten(1, (14, 14))
    return (output.permute(0, 3, 1, 2) if output.shape[1] == output.shape[2] else output).float()


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.module, self.model = model.module, model

    def forward(self, inputs):
        return self.model(inputs)


def cam(name, layer, model, inputs, index):
    """One of pytorch-grad-cam's classes, on a batch of one."""
    make = getattr(pytorch_grad_cam, name)
    with make(Logits(model), [model.module.get_submodule(layer)], as_maps) as method:
        if name == "FinerCAM":
            return method(inputs, target_idx=index)[0]
        return method(inputs, [ClassifierOutputTarget(index)])[0]


def integrated_gradients(model, inputs, index, steps):
    found = IntegratedGradients(model).attribute(
        inputs, 0, index, None, steps, internal_batch_size=4
    )
    return found[0].sum(0).relu().detach().numpy()


def occlusion(model, inputs, index, positions):
    """captum's, with that many squares a side, each overlapping half of the next."""
    stride = -(-inputs.shape[2] // (positions + 1))
    method = Occlusion(lambda batch: model.probabilities(model.logits(batch)))
    shapes = (3, 2 * stride, 2 * stride), (3, stride, stride)
    return (
        method.attribute(inputs, *shapes, target=index, perturbations_per_eval=8)[0, 0]
        .relu()
        .numpy()
    )


def rise(model, inputs, index, masks=2000):
    """xaitk-saliency's debiased RISE, with the paper's grid, on one normalised input."""
    shown = RISEGrid(masks, 7, 0.5, seed=0, threads=0)(np.zeros(inputs.shape[1:]))
    scores = [
        model.probabilities(model.logits(inputs * batch[:, None]))[:, index]
        for batch in torch.from_numpy(shown).split(4)
    ]
    return RISEScoring(0.5)(np.zeros(1), torch.cat(scores).numpy()[:, None], shown)[0]


class StockDetr(DetectImageObjects):
    """DETR through its own processor, with every query's class probabilities."""

    def __init__(self, model, processor, size):
        self.model, self.processor = model, processor
        self.size = {"shortest_edge": size, "longest_edge": 8 * size}

    def detect_objects(self, images):
        images = list(images)
        for start in range(0, len(images), 8):
            batch = self.processor(images[start : start + 8], size=self.size, return_tensors="pt")
            with torch.no_grad(), torch.autocast(self.model.device.type, torch.bfloat16):
                output = self.model(**batch.to(self.model.device))
            scale = torch.tensor(images[0].shape[1::-1] * 2)
            boxes = box_convert(output.pred_boxes.float().cpu(), "cxcywh", "xyxy") * scale
            scores = output.logits.float().softmax(2)[..., :-1]
            for frame in zip(boxes.tolist(), scores.tolist(), strict=True):
                yield [
                    (AxisAlignedBoundingBox(box[:2], box[2:]), dict(enumerate(classes)))
                    for box, classes in zip(*frame, strict=True)
                ]

    def get_config(self):
        return {}


def d_rise(detr, picture, boxes, label, fill, masks=2000):
    """xaitk-saliency's D-RISE, with the paper's grid. One set of masks serves all the boxes."""
    config = detr.model.config
    classes = np.eye(config.num_labels)[[config.label2id[label]] * len(boxes)]
    return DRISEStack(masks, 16, 0.5, seed=0, fill=fill)(picture, np.array(boxes), classes, detr)


def shap_bpt(score, picture, calls):
    """`score` takes (n, H, W) masks of what is shown."""
    # It needs a compiler to install, so only the benchmarks that use it import it.
    from shap_bpt import Explainer

    explainer = Explainer(lambda masks: np.asarray(score(masks))[:, None], picture, 1)
    return explainer.explain_instance(calls - 2, batch_size=8)[0]
