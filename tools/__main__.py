"""The commands behind the Makefile's targets."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import xailab as xl

from .notebooks import check_names, notebook_file, profile_parameters, run_notebook


def notebook(options: argparse.Namespace) -> None:
    file = notebook_file(options.name)
    parameters = profile_parameters(options.profile, file)
    run_notebook(file, parameters, Path("figures", options.profile), Path("runs", options.profile))


def sweep(options: argparse.Namespace) -> None:
    from .sweep import Sweep

    plan = Sweep.read(options.grid)
    table = plan.run()
    if len(measured := table.dropna(subset="value")):
        about = f"{plan.notebook.stem} with {plan.fixed or 'its own parameters'}"
        xl.Report(plan.out, "sweep").figure("comparison", xl.plots.sweep_figure(measured), about)
    failed = int(table["failure"].notna().sum())
    print(
        f"{len(plan.points) - failed} of {len(plan.points)} points are done; see "
        f"{plan.out / 'table.csv'}"
    )
    sys.exit(bool(failed))


def data(options: argparse.Namespace) -> None:
    from xailab.body.bodypix.network import load_bodypix
    from xailab.body.segmenter import load_segmenter

    loaders: dict[str, Callable[[], object]] = {
        "bodypix": lambda: load_bodypix().model_file,
        "penn_fudan": xl.datasets.penn_fudan,
        "gtsrb": xl.datasets.gtsrb,
        "gtsdb": xl.datasets.gtsdb,
        "models": lambda: (
            xl.load_detector(),
            xl.load_classifier(),
            type(load_segmenter()[0]).__name__,
        ),
    }
    check_names("download", options.names, loaders)
    for name in options.names or loaders:
        print(f"{name}: {loaders[name]()}")


def samples(options: argparse.Namespace) -> None:
    from .samples import redraw_samples

    redraw_samples()


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools")
    commands = parser.add_subparsers(required=True)

    def command(
        action: Callable[[argparse.Namespace], None], purpose: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(action.__name__, help=purpose)
        added.set_defaults(action=action)
        return added

    run = command(notebook, "run one notebook into figures/<profile>/")
    run.add_argument("name")
    run.add_argument("--profile", default="demo")
    command(sweep, "run a notebook over the grid in a YAML file").add_argument("grid", type=Path)
    command(data, "download data sets and models ahead of time").add_argument("names", nargs="*")
    command(samples, "redraw the embedded part maps")
    options = parser.parse_args()
    try:
        options.action(options)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
