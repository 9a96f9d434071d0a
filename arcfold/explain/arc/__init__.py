"""Diagnoses of stock ARC, which writes no Ready condition."""
