// What the stand-ins lack is taken from libcu++. std::name finds a stand-in first.
#pragma once
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace std {
using namespace ::cuda::std;
}
