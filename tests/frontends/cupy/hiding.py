WITHOUT_CUPY = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "cupy" else find(name, *rest)
"""
