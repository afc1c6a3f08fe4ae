// Where an elementwise input comes from. The host's half is in core/immediate.py.
#pragma once

namespace gpuops {

// A scalar from the host is passed by value, in the low bytes of its pointer. That is decided at
// run time, so it needs no kernels of its own.
template <class T>
struct Source {
    const T* data;
    bool is_immediate;

    template <class Index>
    __device__ T operator[](Index offset) const {
        T value;
        memcpy(&value, &data, sizeof(T));
        return is_immediate ? value : data[offset];
    }
};

}  // namespace gpuops
