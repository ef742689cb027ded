"""aptos with its defaults, and its peers, in turn and as whole processes. See `make bench`."""

import argparse
import compileall
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import aptos
from aptos.runs.card import read_run
from benchmarks.common import APTOS, header, row, timed

PEERS = Path(__file__).parent / "peers"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the peers' Python")
    parser.add_argument("--model", type=Path, default="starter", help="an EfficientNetV2-B0 run")
    parser.add_argument("--originals", help="IDRiD's full-size JPEGs; else drawn eyes, enlarged")
    parser.add_argument("--inputs", type=Path, default="runs/bench", help="kept between runs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--everything", action="store_true", help="the slow notebook as well")
    options = parser.parse_args()
    compileall.compile_dir(aptos.__path__[0], quiet=1)  # As installing does, for the peers too.
    inputs = options.inputs
    (ensemble,) = read_run(options.model).ensembles
    if not (inputs / "one").exists():
        timed(sys.executable, "-m", "benchmarks.inputs", inputs, *filter(None, [options.originals]))
    size, stride = ensemble.preprocessing.size, max(ensemble.architecture.strides)

    def median(command):
        """Each time with a new output and an empty crop cache. Long jobs are repeated less."""
        runs = []
        while len(runs) < options.repeats and sum(run[0] for run in runs) < 20:
            scratch = Path(tempfile.mkdtemp())
            runs.append(timed(*command(scratch / "out.csv"), env={"APTOS_CACHE": str(scratch)}))
            shutil.rmtree(scratch)
        return statistics.median(run[0] for run in runs), max(run[1] for run in runs)

    def predict(folder, out):
        return [*APTOS, "predict", inputs / folder, "--model", options.model, "--out", out]

    def ours(folder):
        return median(lambda out: predict(folder, out))

    def peer(script, folder, *model):
        return median(
            lambda out: [options.peers, PEERS / script, inputs / folder, out, size, *model]
        )

    def show(work, own, name, other):
        cells = (f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (own, other))
        row(work, name, *cells, f"{other[0] / own[0]:.1f}x")

    header("work", "peer", "aptos", "the peer", "ratio")
    own = {}
    for folder, work in (("jpeg", "500 JPEGs"), ("png", "400 PNGs"), ("one", "one JPEG, cold")):
        own[folder] = ours(folder)
        show(work, own[folder], "timm loop", peer("timm_loop.py", folder, 1, stride))
    if options.everything:
        notebook = peer("usual_notebook.py", "jpeg", 1, stride)
        show("500 JPEGs", own["jpeg"], "usual notebook", notebook)
        crops = median(
            lambda out: [*APTOS, "preprocess", inputs / "jpeg", "--size", size, "--out", out]
        )
        show("preprocess 500 JPEGs", crops, "usual notebook", peer("usual_notebook.py", "jpeg"))
    print()
    for folder in ("jpeg", "png"):
        floor = [sys.executable, "-m", "benchmarks.floor", inputs / folder, options.model]
        share = median(lambda _, floor=floor: floor)[0] / own[folder][0]
        print(f"Decoding and one pass take {share:.0%} of our time on the {folder} files.")
    print(f"aptos --help: {median(lambda _: [*APTOS, '--help'])[0]:.2f} s")


if __name__ == "__main__":
    main()
