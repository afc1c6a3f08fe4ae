// NVRTC has these functions built in.
