"""Kernel machines: any loss in the space of an expression of general kernels."""
