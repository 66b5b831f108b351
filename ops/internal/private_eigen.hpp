// Eigen for the library's own kernels, in files outside the unity groups.
#pragma once

// Under another name: the linker would else merge these templates with a program's own, which may have been
// compiled for another vector width, and so for another alignment.
#define Eigen SpoolEigen
#define EIGEN_DONT_PARALLELIZE
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <Eigen/Core>
