"""The environment's side of Unity ML-Agents' gRPC protocol. It needs the `mlagents` extra."""

import os

# By default gRPC logs a line whenever the trainer shuts down. It reads this variable only at import.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
