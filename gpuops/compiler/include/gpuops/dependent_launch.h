// These matter only to a launch that may overlap the one before it, and gpuops makes none.
#pragma once

inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}
