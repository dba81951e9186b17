"""The gRPC connection to a trainer. The trainer is the server, and each call sends and receives one message."""

from contextlib import suppress
from importlib.metadata import version
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from gridschool.integrations.mlagents.messages import METHOD, PROTOCOL_VERSION, STATUS_CLOSED, STATUS_OK, UnityMessage
from gridschool.utils.errors import InputError, RunError
from gridschool.utils.profiler import Profiler

_DEFAULT_PORT = 5004
_SHUTDOWN_TIMEOUT_SECONDS = 1
# The trainer closes its internal pipe and then its server right after its last response. The error from either can
# arrive before that response.
_SHUTDOWN_ERROR_DETAILS = ("Broken pipe", "Cancelling all calls")
_CHANNEL_OPTIONS = (
    # Ignore the proxy in the environment variables.
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 250),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.max_receive_message_length", -1),
    # The trainer would count a retried message as a second step.
    ("grpc.enable_retries", 0),
)


class Connection:
    """A client connection to ML-Agents' trainer."""

    def __init__(self, host: str, port: int, timeout_seconds: float, profiler: Profiler | None = None) -> None:
        """Connect to the trainer at `host` and `port`, without sending a message.

        `profiler` receives the time spent waiting for the trainer's responses.

        Raises:
            InputError: No server accepts the connection within `timeout_seconds`.
        """
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._trainer_span = (profiler or Profiler()).span("trainer")
        self._channel = grpc.insecure_channel(f"dns:///{self.address}", _CHANNEL_OPTIONS)
        self._exchange_rpc = self._channel.unary_unary(METHOD)
        # True from the handshake until either side shuts down.
        self._is_established = False
        try:
            grpc.channel_ready_future(self._channel).result(timeout_seconds)
        except grpc.FutureTimeoutError:
            self.close()
            hint = (
                "Start one" if port == _DEFAULT_PORT else f"Start a script there, or a trainer at port {_DEFAULT_PORT}"
            )
            raise InputError(
                f"No trainer responded at {self.address} within {timeout_seconds:g} s. {hint} with: mlagents-learn "
                "examples/mlagents/ppo.yaml --run-id=NAME"
            ) from None

    def perform_handshake(self, timeout_seconds: float) -> str:
        """Exchange versions with the trainer, and return its package version.

        Raises:
            RunError: The trainer does not respond within `timeout_seconds`, or has another major protocol version.
        """
        initialization = {
            "name": "gridschool",
            "protocol_version": PROTOCOL_VERSION,
            "package_version": version("gridschool"),
            "capabilities": {"base_rl_capabilities": True, "hybrid_actions": True},
        }
        response = self.exchange_messages(
            UnityMessage(unity_output={"initialization_output": initialization}), timeout_seconds
        )
        if response is None or not response.HasField("initialization_input"):
            raise RunError(
                f"The trainer at {self.address} did not complete the handshake. It may be serving another environment."
            )
        remote_version = response.initialization_input.protocol_version
        if remote_version.partition(".")[0] != PROTOCOL_VERSION.partition(".")[0]:
            raise RunError(
                f"The trainer uses version {remote_version} of the protocol, but gridschool uses {PROTOCOL_VERSION}."
            )
        self._is_established = True
        return response.initialization_input.package_version

    def exchange_messages(self, message: Any, timeout_seconds: float | None) -> Any:
        """Send the `UnityMessage` `message`, and return the response's `UnityInput`, or `None` after a shutdown.

        Raises:
            RunError: The connection fails, the response is malformed, or it takes longer than `timeout_seconds`.
        """
        message.header.status = STATUS_OK
        request_bytes = message.SerializeToString()
        try:
            with self._trainer_span:
                response_bytes = self._exchange_rpc(request_bytes, timeout=timeout_seconds)
            response = UnityMessage.FromString(response_bytes)
        except DecodeError as error:
            raise RunError(f"The server at {self.address} does not implement ML-Agents' protocol.") from error
        except grpc.RpcError as error:
            self._is_established = False
            details = error.details()
            if error.code() == grpc.StatusCode.CANCELLED or any(text in details for text in _SHUTDOWN_ERROR_DETAILS):
                return None
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise RunError(f"The trainer at {self.address} has not responded for {timeout_seconds:g} s.") from error
            raise RunError(f"The trainer at {self.address} has stopped or died: {details.rstrip('.')}.") from error
        if response.header.status != STATUS_OK:
            self._is_established = False
            return None
        return response.unity_input

    def close(self) -> None:
        """Close the channel. If the trainer is still connected, notify it first, so that it saves its model."""
        if self._is_established:
            shutdown_message = UnityMessage(header={"status": STATUS_CLOSED})
            with suppress(grpc.RpcError):
                self._exchange_rpc(shutdown_message.SerializeToString(), timeout=_SHUTDOWN_TIMEOUT_SECONDS)
        self._is_established = False
        self._channel.close()
