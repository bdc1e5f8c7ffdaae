"""Choosing lam: folds, scores, leave-one-out and information criteria."""
