"""The names that a user's operator cannot have: those that were built in at the first release.

The list never grows. Programs have been free to use any other name, so a built-in operator that
came later gives way to theirs.
"""

_NAMES = """
    abs abs_grad acos acosh acosh_grad add add_n add_saturate all any argmax argmin asin asinh
    asinh_grad astype atan atan2 atanh atanh_grad avg_pool2d bitwise_and bitwise_invert
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_to cbrt ceil clip concat
    cond_leq_mov cond_lt_mov conv2d copysign cos cos_sim cosh cumulative_sum dequantize divide elu
    equal erf erfc erfcinv erfinv exp exp2 expm1 fast_tanh fast_tanh_grad flip floor floor_divide
    fmod fuse_add_hardswish fuse_add_relu fuse_add_sigmoid fuse_add_tanh fuse_mul_add3 fuse_mul_add4
    gelu gelu_grad gelu_tanh greater greater_equal hardsigmoid hardsigmoid_grad hardswish
    hardswish_grad hypot isfinite isinf isnan layer_norm leaky_relu less less_equal log log10 log1p
    log2 log_softmax logaddexp logical_and logical_not logical_or logical_xor logsigmoid logsumexp
    matmul max max_pool2d maximum mean min minimum multiply negative not_equal pad permute_dims pow
    prelu prelu_grad prod quantize quantized_add quantized_multiply reciprocal reformat relu relu6
    relu6_grad remainder reshape rms_norm rmulh round round_away rsqrt select sigmoid sigmoid_grad
    sign signbit silu silu_grad sin sinh softmax softplus softplus_grad split sqrt square
    squared_difference std subtract subtract_saturate sum switch_gt0 take tan tanh tanh_grad trunc
    trunc_divide var vector_norm where
"""
RESERVED_NAMES = frozenset(_NAMES.split())
