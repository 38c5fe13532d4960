"""Scalar graphs, their derivatives, and their two back ends: NumPy, and machine code through LLVM."""
