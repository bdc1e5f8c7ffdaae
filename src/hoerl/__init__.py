"""Regularized estimation: any loss, space and penalty, tuned and certified."""
