"""Declaring, calling and registering operators."""
