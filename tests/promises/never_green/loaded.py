import gpuops
from tests.promises.never_green.operators import all_operators

for operator in all_operators():
    gpuops.register(operator)
