"""Networks that keep their answer to each image on disk, so that many fits cost one forward pass."""

import pickle

import xxhash

from abn_drift import ABNDrift
from abn_drift.atomic import replace_file
from abn_drift.fit.detector import fit
from abn_drift.fit.encoder import given_network
from abn_drift.fit.options import FitOptions, split_arguments
from abn_drift.networks.outputs import Response


def fit_remembering(x_ref, model, folder, **arguments):
    """Do as `ABNDrift` does, and keep the model's answers in `folder`, which must serve it alone."""
    network = given_network(FitOptions(model=model), "pytorch", None)
    run_model = network.raw_response

    def run_once(x):
        paths = [folder / xxhash.xxh3_128_hexdigest(image.tobytes()) for image in x]
        missing = [i for i, path in enumerate(paths) if not path.exists()]
        if missing:
            response = run_model(x[missing])._replace(outputs=None)
            for row, i in enumerate(missing):
                parts = [None if part is None else part[[row]] for part in response]
                replace_file(paths[i], pickle.dumps(parts))
        return Response.joined([pickle.loads(path.read_bytes()) for path in paths], len(x))

    network.raw_response = run_once
    return ABNDrift(fit(x_ref, "pytorch", *split_arguments({"model": network, **arguments})))
