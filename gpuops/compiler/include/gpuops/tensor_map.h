// A tensor map is opaque to a kernel, which only passes its address to TMA.
#pragma once
struct CUtensorMap_st {
    alignas(64) unsigned long long opaque[16];
};
using CUtensorMap = CUtensorMap_st;
