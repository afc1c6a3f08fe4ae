"""Scaled dot-product attention, fused as in FlashAttention-2."""
