// The cache-hint intrinsics that nvcc has and Clang lacks, declared so that clang-tidy can parse kernels.
#pragma once
#pragma clang system_header

template <typename T, typename Value>
__device__ void __stcg(T* address, Value value);
template <typename T, typename Value>
__device__ void __stcs(T* address, Value value);
template <typename T, typename Value>
__device__ void __stwb(T* address, Value value);
template <typename T>
__device__ T __ldca(const T* address);
template <typename T>
__device__ T __ldlu(const T* address);
