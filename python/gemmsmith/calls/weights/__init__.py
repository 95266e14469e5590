"""Prepared weights: quantised ones, and plain ones with aligned rows."""
