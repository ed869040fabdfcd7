"""An audit of DETR at its own size on CamVid: its time and memory, and what few calls cost.

It runs on one thread in float32, and takes about three hours.
"""

import resource
import shutil

import pandas as pd
import torch
from common import HERE, cached, report

import xailab as xl

FOLDER, COMPARED = HERE / "cache" / "audit", 40


def audited(name, people, out, **options):
    def work():
        xl.run_study(detector, people, FOLDER / out, occluders=True, progress=False, **options)
        return {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}

    return {key: float(value) for key, value in cached(f"audit/{name}", work).items()}


def whole_audit():
    # It goes on from the sample's, so its time is that of both.
    rows = {COMPARED: audited("some", some, "default")}
    if not (FOLDER / "whole").exists():
        shutil.copytree(FOLDER / "default", FOLDER / "whole")
    rows[len(everyone)] = audited("all", everyone, "whole")
    rows[len(everyone)]["seconds"] += rows[COMPARED]["seconds"]
    report("audit-speed", pd.DataFrame(rows).T.rename_axis("pedestrians"))


def against_more_calls():
    default = audited("some", some, "default")["seconds"]
    ratio = audited("thorough", some, "thorough", budget=128)["seconds"] / default
    quick, thorough = (xl.load(FOLDER / out).summary() for out in ("default", "thorough"))
    gap = (quick["mean"] - thorough["mean"]).abs() / (thorough["high"] - thorough["low"])
    means = {"default": quick["mean"], "128 calls": thorough["mean"], "count": thorough["count"]}
    means |= {"gap over the interval's width": gap, "times faster": ratio}
    report("audit-means", pd.DataFrame(means))


if __name__ == "__main__":
    torch.set_num_threads(1)
    detector, everyone = xl.load_detector(), xl.datasets.pedestrians_named("camvid")
    some = everyone.sample(COMPARED)
    whole_audit()
    against_more_calls()
