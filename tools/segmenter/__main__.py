"""`make segmenter`: label, train, calibrate, and write the weights into the package."""

from __future__ import annotations

import argparse
from pathlib import Path

from tqdm.auto import tqdm

from xailab.body.network import PartNetwork
from xailab.body.segmenter import WEIGHTS
from xailab.runs.tensors import write_tensors

from .calibrate import calibrate
from .pascal import training_names
from .people import pascal_people, penn_fudan_people
from .teachers import teach
from .train import train

parser = argparse.ArgumentParser("python -m tools.segmenter")
parser.add_argument("pascal", type=Path, help="see docs/segmenter.md for its layout")
parser.add_argument("--steps", type=int, default=6200)
parser.add_argument("--work", type=Path, default=Path("runs/segmenter"))
parser.add_argument("--out", type=Path, default=WEIGHTS)
options = parser.parse_args()
pascal, teachers = options.pascal.expanduser(), options.work / "teachers"
for needed in ("train_id.txt", "JPEGImages", "gt_masks", "Annotations"):
    if not (pascal / needed).exists():
        parser.error(f"{pascal} has no {needed}; docs/segmenter.md gives the layout.")

for name in tqdm(training_names(pascal), "Labelling", mininterval=30):
    teach(pascal, teachers, name)
people = [*pascal_people(pascal, teachers), *penn_fudan_people()]
training = [person for person in people if not person.is_held_out]
trained = train(training, options.steps, options.work / f"state-{options.steps}.safetensors")

# The judge is fitted to the network as users get it: stored in half precision, run in single.
tensors = {
    name: tensor.half() if tensor.is_floating_point() and "running" not in name else tensor
    for name, tensor in trained.state_dict().items()
}
network = PartNetwork().eval()
network.load_state_dict(tensors)
judge, verdicts = calibrate(network, [person for person in people if person.is_held_out])
write_tensors(options.out, "segmenter", tensors, {"judge": judge.coefficients.tolist()})
print(verdicts.round(3).to_string())
