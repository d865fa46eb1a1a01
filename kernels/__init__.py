"""The compiled model. Read `model/step.py` first; `runtime.engine.Engine` runs it."""
