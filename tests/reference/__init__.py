"""The model of docs/model.md in plain, slow Python. The kernels match it bit for bit.

It imports nothing from fastlex. Scores are 32-bit floats, so the order of operations matters.
Start reading at run.py.
"""
