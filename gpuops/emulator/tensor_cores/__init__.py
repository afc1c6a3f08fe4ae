"""The matrix instructions: `mma`, `wmma`, `wgmma`, `ldmatrix`, `stmatrix` and `movmatrix`.

`forms.py` reads a mnemonic, `fragments.py` says which lane holds which element, and
`arithmetic.py` how each card adds. `linking.py` turns those into data for the native routines of
`products.py` and `transfers.py`, which each run an instruction for a whole warp. `warpgroups.py`
runs `wgmma` on the same arithmetic, with operands that `descriptors.py` finds in shared memory.
"""
