"""Measurements. Speed is judged here, and never in a test."""
