"""Prepares the fork server, which imports this module by name. No other process should."""

import signal
from importlib import import_module

from gridschool.utils.garbage_collection import reduce_collection_frequency

# The command handles Ctrl-C, which the terminal also sends to this process.
signal.signal(signal.SIGINT, signal.SIG_IGN)
reduce_collection_frequency()
import_module("gridschool.execution.job_isolation").preload_libraries()
