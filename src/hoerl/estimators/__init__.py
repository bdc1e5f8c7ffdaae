"""The public entry points: thin scikit-learn classes, and ``path``."""
