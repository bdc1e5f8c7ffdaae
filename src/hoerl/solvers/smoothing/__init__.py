"""Smooth losses under several quadratic penalties, with what is needed to weigh those penalties."""
