"""A real MLServer on the loopback address, and the requests that tests send to it."""

import base64
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

from abn_drift import shifts
from support import ROOT, digits

needs_mlserver = pytest.mark.skipif(not find_spec("mlserver"), reason="needs the extra serve")

NEW = digits("new")[0]
INVERTED = 255 - NEW
BLURRED = shifts.apply(NEW, "blur")
ALLOWED = {"allow_reset": True, "allow_accept": True}


@contextmanager
def serving(folder):
    """Give a server that runs on a folder of models, and kill it when the block ends."""
    server = Server(folder)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class Server:
    """One `mlserver` process. It has the example's settings, with ports that are free."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = dict(zip(("http_port", "grpc_port", "metrics_port"), free_ports(3)))
        settings = json.loads((ROOT / "examples" / "serve" / "settings.json").read_text())
        assert settings["host"] == "127.0.0.1"
        (folder / "settings.json").write_text(json.dumps({**settings, **self.ports}))
        self.url = f"http://127.0.0.1:{self.ports['http_port']}/v2"

    def start(self):
        with open(self.folder / "log", "w") as log:
            command = [Path(sys.executable).with_name("mlserver"), "start", "."]
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, env=os.environ
            )
        for _ in range(600):
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(requests.ConnectionError):
                described = self.folder.glob("**/model-settings.json")
                names = [json.loads(path.read_text())["name"] for path in described]
                if all(requests.get(f"{self.url}/models/{name}/ready").ok for name in names):
                    return
            time.sleep(0.5)
        raise TimeoutError

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def reload(self, model):
        return requests.post(f"{self.url}/repository/models/{model}/load")

    def post(self, model, x=None, action=None, **changes):
        """Send `x`: an array, a list of files' bytes, or None. `changes` are made to its tensor."""
        body = {"inputs": [], "parameters": {"action": action} if action else {}}
        if isinstance(x, list):
            data = [base64.b64encode(file).decode() for file in x]
            tensor = {"shape": [len(x)], "datatype": "BYTES", "data": data}
        elif x is not None:
            tensor = {"shape": x.shape, "datatype": "UINT8", "data": x.ravel().tolist()}
        if x is not None:
            body["inputs"].append({"name": "x", **tensor, **changes})
        return requests.post(
            f"{self.url}/models/{model}/infer",
            data=json.dumps(body),
            headers={"content-type": "application/json"},
        )

    def grpc(self, model, **fields):
        import grpc
        from mlserver.grpc import dataplane_pb2, dataplane_pb2_grpc

        request = dataplane_pb2.ModelInferRequest(model_name=model, **fields)
        with grpc.insecure_channel(f"127.0.0.1:{self.ports['grpc_port']}") as channel:
            return dataplane_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

    @contextmanager
    def fresh(self, name, model, **extra):
        """Serve `model`'s detector under another name too, with no state, until the block ends."""
        state = str(self.folder / name / "state")
        describe(self.folder, name, f"../{model}/detector", state_dir=state, **extra)
        assert self.reload(name).ok
        try:
            yield name
        finally:
            assert requests.post(f"{self.url}/repository/models/{name}/unload").ok
            shutil.rmtree(self.folder / name)

    def wait_for_log(self, text):
        for _ in range(600):
            if text in (self.folder / "log").read_text():
                return
            time.sleep(0.1)
        raise TimeoutError(text)

    def infer(self, model, x=None, action=None):
        """Send a request that must succeed, and return its outputs by name."""
        response = self.post(model, x, action)
        assert response.ok, response.text
        return {output["name"]: output["data"] for output in response.json()["outputs"]}

    def metric(self, name, model):
        lines = requests.get(
            f"http://127.0.0.1:{self.ports['metrics_port']}/metrics"
        ).text.splitlines()
        return next(
            float(line.split()[-1])
            for line in lines
            if line.startswith(f'{name}{{model_name="{model}"')
        )


def describe(folder, name, uri="./detector", settings=(), **extra):
    """Write the model-settings.json of a model, in a subfolder of its name."""
    (folder / name).mkdir(exist_ok=True)
    described = {
        "name": name,
        "implementation": "abn_drift.serving.ABNDriftRuntime",
        "parameters": {"uri": uri, "extra": extra},
        **dict(settings),
    }
    (folder / name / "model-settings.json").write_text(json.dumps(described))


def encoded(image, form="PNG", **options):
    """Return the bytes of an image's file."""
    file = io.BytesIO()
    Image.fromarray(image.squeeze().astype(np.uint8)).save(file, form, **options)
    return file.getvalue()
