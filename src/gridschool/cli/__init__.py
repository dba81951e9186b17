"""The command line, with one module for each command. A command imports torch only when it needs it."""

# Each command has a module of the same name. Any other command line starts a run or a sweep.
COMMANDS = {
    "resume": "Continue a run or a sweep.",
    "evaluate": "Test trained agents on any levels.",
    "report": "Compare runs.",
    "play": "Render a trained agent as a GIF.",
    "record": "Write demonstrations as a Minari dataset.",
    "export": "Write a trained policy as ONNX.",
    "levels": "Print the level table.",
}
