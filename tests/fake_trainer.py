"""A fake ML-Agents trainer (a gRPC server), and the message logs that were recorded with the real trainer."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

# `make mlagents RECORD=1` rewrites this directory.
RECORDED = Path(__file__).parent / "real_trainer" / "recorded"
SERVICE = "communicator_objects.UnityToExternalProto"


@contextmanager
def serve_fake_trainer(handle_request):
    """Start the server and yield its loopback port. `handle_request(request, context)` takes and returns bytes."""
    server = grpc.server(ThreadPoolExecutor(2))
    handlers = {"Exchange": grpc.unary_unary_rpc_method_handler(handle_request)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


def write_recording(name, **content):
    RECORDED.mkdir(exist_ok=True)
    (RECORDED / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


def read_recording(name):
    """Return a recording: the run's `overrides`, its (request, response) `calls`, and what a script has `seen`."""
    content = json.loads(gzip.decompress((RECORDED / f"{name}.json.gz").read_bytes()))
    return content | {"calls": [tuple(map(bytes.fromhex, call)) for call in content["calls"]]}
